module timer

go 1.19

require tensorwire v0.0.0

replace tensorwire => ../../../go
