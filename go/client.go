// Package tensorwire calls a Tensorwire server. Slices go in and come out, and travel in binary.
package tensorwire

import (
	"context"
	"net/url"
	"reflect"
	"strconv"
)

// Inputs names the tensors of a call. A value is a Tensor, a slice (nested if it has several
// axes), a number, a bool, a string, a File or FileBytes. Slices are sent from their own memory,
// so leave them unchanged until the call returns.
type Inputs map[string]any

// Result holds what a program or an op gave.
type Result struct {
	// Tensors are the outputs by name. A lone, unnamed one is "result".
	Tensors map[string]Tensor
	// Messages are the lines that the program printed.
	Messages []string
}

// Client calls one server over reused connections. Goroutines may share it.
type Client struct {
	// Store has the entries that the server keeps.
	Store      *Store
	connection *connection
}

// NewClient gives a client of the server at a URL such as "http://localhost:8000", which may end
// in a path prefix. It makes no request.
func NewClient(address string, config Config) (*Client, error) {
	connection, err := newConnection(address, config)
	if err != nil {
		return nil, err
	}
	return &Client{Store: &Store{connection}, connection: connection}, nil
}

// Evaluate runs NumPy code. Its options are WithOutputs and WithSeed.
func (c *Client) Evaluate(
	ctx context.Context, program string, inputs Inputs, options ...Option,
) (*Result, error) {
	m := newMessage("POST", "/v1/evaluate/binary", options, "outputs", "seed")
	m.setText("program", program)
	m.setTensors(inputs, "/inputs")
	return c.connection.result(ctx, m)
}

// Run runs one op. The fields are its tensors and its parameters, and nil leaves one out.
func (c *Client) Run(ctx context.Context, op string, fields Inputs) (*Result, error) {
	tensors, query := Inputs{}, url.Values{}
	for name, field := range fields {
		switch value := reflect.ValueOf(field); {
		case field == nil:
		case value.Kind() == reflect.String && !isFile(field):
			query.Set(name, value.String())
		case name == "tensors" && value.Kind() == reflect.Slice:
			for i := 0; i < value.Len(); i++ {
				tensors[name+"."+strconv.Itoa(i)] = value.Index(i).Interface()
			}
		default:
			tensors[name] = field
		}
	}
	m := newMessage("POST", "/v1/ops/", nil)
	m.addName(op, "/op", "/binary")
	m.query = query
	m.setTensors(tensors, "")
	return c.connection.result(ctx, m)
}
