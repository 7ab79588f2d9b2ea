def call() -> None:
    pass
