"""The builtins, the methods of built-in types, and the modules that programs can import."""
