from tests.frontend.loops.random_loops import inputs_for, program_for
from tests.frontend.loops.speeds import assert_as_python, at_both_speeds

_SEEDS = range(40)


def test_native_loops_give_the_interpreters_bits_and_errors_and_pythons_values(engine):
    wholly_native = 0
    for seed in _SEEDS:
        text, inputs = program_for(seed), inputs_for(seed)
        outcome = at_both_speeds(engine, text, inputs, after_rounds=seed % 3)
        wholly_native += bool(outcome.native_runs and not outcome.restarts and not outcome.refusals)
        # The one difference from NumPy that these programs can show is in the dtype of a winner.
        if outcome.arrays and "max(" not in text and "min(" not in text:
            assert_as_python(outcome, text, inputs)
    assert wholly_native > 0.8 * len(_SEEDS)
