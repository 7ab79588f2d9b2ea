package tensorwire

// What only Go has. The cases that all clients share are in tests/ecosystem/clients.

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"
)

type celsius float32

type endless []endless

func TestValuesBecomeTensors(t *testing.T) {
	for expected, input := range map[string]any{
		"float32 [2 2] [1 2 3 4] false":        [][]float32{{1, 2}, {3, 4}},
		"uint8 [2 1 2] [1 2 3 4] false":        [2][1][2]byte{{{1, 2}}, {{3, 4}}},
		"float64 [0 3] [] false":               [][3]float64{},
		"float32 [1] [20] false":               []celsius{20},
		"float16 [1] [15360] false":            []Float16{0x3c00},
		"float64 [] [1] true":                  Float16(0x3c00),
		"int64 [] [7] true":                    uint8(7),
		"uint64 [] [9223372036854775808] true": uint64(1 << 63),
		"int64 [2] [1 2] true":                 []int{1, 2},
		"int32 [] [5] false":                   Shaped([]int32{5}),
		"float64 [1] [0.5] true":               Tensor{Data: []float64{0.5}, Untyped: true},
	} {
		o, err := toOperand(input, "/x")
		if err != nil {
			t.Errorf("%s: %v", expected, err)
		} else if got := fmt.Sprintf("%s %v %v %v", o.dtype.name, o.shape, o.data, o.untyped); got != expected {
			t.Errorf("got %s, not %s", got, expected)
		}
	}
}

func TestWhatIsNoTensorIsNamed(t *testing.T) {
	for reason, input := range map[string]any{
		"is a <nil>":        nil,
		"is a map":          map[string]int{},
		"which is no dtype": []any{1, 2},
		"over 32 axes":      endless{},
		"not a slice":       Tensor{Data: 1},
		"the shape [2 2]":   Shaped([]int8{1, 2, 3}, 2, 2),
		"the shape [-1 -1]": Shaped([]int8{1}, -1, -1),
		"invalid UTF-8":     []string{"\xff"},
		"may be Untyped":    Tensor{Data: []float32{1}, Untyped: true},
	} {
		if _, err := toOperand(input, "/x"); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("got %v, not %q", err, reason)
		}
	}
}

func TestMisuseIsNamedBeforeAnyRequest(t *testing.T) {
	ctx := context.Background()
	client, _ := NewClient("127.0.0.1:1", Config{})
	if _, err := client.Evaluate(ctx, "1", nil, WithSave("a")); Code(err) != "INVALID_REQUEST" {
		t.Errorf("another call's option gave %v", err)
	}
	if _, err := client.Store.Put(ctx, "a", nil, WithProgram("")); Code(err) != "INVALID_REQUEST" {
		t.Errorf("an empty program gave %v", err)
	}
	if _, err := client.Store.PutFile(ctx, "a", "missing.npy"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
	for address, key := range map[string]string{"http://me:secret@host": "", "host": "secret\nx"} {
		if _, err := NewClient(address, Config{APIKey: key}); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s gave %v", address, err)
		}
	}
	result := &Result{Tensors: map[string]Tensor{"a": Shaped([]int8{1})}}
	for _, name := range []string{"a", "b"} {
		if _, err := Elements[float32](result, name); err == nil {
			t.Errorf("%s was read as float32", name)
		}
	}
}
