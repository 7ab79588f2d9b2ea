from tensorwire.library_host.parts import Parts


def test_a_sweep_forgets_only_the_containers_that_nothing_uses():
    parts = Parts()
    in_use = [parts.follow(0, [1]), parts.follow(1, [[1], [2]])[1], parts.follow(2, {0: [1]})[0]]
    for number in range(3, 12):
        parts.follow(number, [[1], {"a": [2]}])
    assert parts.sweep() == [*range(3, 12)]
    for each in in_use:
        each.append(5)
    assert parts.take_changed() == [(0, [1, 5]), (1, [[1], [2, 5]]), (2, {0: [1, 5]})]
    assert parts.take_changed() == []
