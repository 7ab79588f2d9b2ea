"""One list of cases for every client.

`cases.json` has cases, each of which gets a new client and makes its `steps` in order.

| Of a case | |
|---|---|
| `only`, `except` | The languages that it is for, or is not for. |
| `client` | `api_key`, `retries` and `url`, which is "server" or "nowhere" in place of the proxy. |
| `window` | The `Idempotency-Window` that the client sees. With null, the server has no support. |

| Of a step | |
|---|---|
| `call`, `args`, `options` | The method, its arguments and its options. |
| `timeout`, `cancel` | The seconds after which the call is to end in that way. |
| `gives`, `fails` | Fields that its result, or its error, must have. |
| `as` | A name for its result, so that a later step can say "$name.version". |
| `faults` | What the proxy does to each attempt in turn: see `proxy.py`. |
| `attempts`, `waits` | The requests that it makes, and the least seconds from first to last. |

A tensor is `{dtype, shape, data}`, or without `data` counts up. Lists, numbers and strings are the
language's own, and `{integer}` and `{float}` spell those that JSON would lose. `{file}` names a
sample. A driver reads one call as a line of JSON, makes it, and prints the outcome as another.
"""
