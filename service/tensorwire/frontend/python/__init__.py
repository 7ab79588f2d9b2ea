"""A safe interpreter of Python. It knows nothing of tensors, which a `Host` supplies.

    program = parse(text, blame)      # cached by text; blame(error, line, column)
    run = Run(program.source, host)   # run.node, run.in_try, run.globals, run.source
    run.globals |= inputs
    value = program.execute(run)      # of the last top-level expression statement

For the host: `call(function, args, kwargs)`, `iterate(value)`, `is_foreign(value)`,
`stands_for(error, ValueError)`, `standard_module("math")` and `operands_of(node)`.
"""
