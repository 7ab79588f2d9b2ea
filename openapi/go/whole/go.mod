module example

go 1.19

require example.com/you/tensorwire v0.0.0

replace example.com/you/tensorwire => ../../../build/clients/go-whole
