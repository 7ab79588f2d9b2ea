package tensorwire

import (
	"fmt"
	"math"
	"reflect"
)

// Tensor is an array with any number of axes.
type Tensor struct {
	// Shape is the length of each axis. It is empty for a scalar, and nil stands for a vector.
	Shape []int
	// Data is a slice of the elements in row-major order, whose type gives the dtype: bool,
	// int8 to int64, uint8 to uint64, Float16, BFloat16, float32, float64, complex64, complex128
	// or string. An input's may also be []int, which has no dtype.
	Data any
	// Untyped lets an input of bools or of 64-bit numbers take the other operand's dtype.
	Untyped bool
}

// Shaped gives the tensor of that shape, which shares the slice. With no lengths it is a scalar.
func Shaped[T any](data []T, shape ...int) Tensor {
	return Tensor{Shape: append([]int{}, shape...), Data: data}
}

// DType gives the server's name for the type of the elements, or "" if it has none.
func (t Tensor) DType() string {
	if data := reflect.ValueOf(t.Data); data.Kind() == reflect.Slice {
		if found := dtypeOf(data.Type().Elem()); found != nil {
			return found.name
		}
	}
	return ""
}

// Elements gives the data of one of a result's tensors, or says why it is no []T.
func Elements[T any](result *Result, name string) ([]T, error) {
	tensor, found := result.Tensors[name]
	if !found {
		return nil, fmt.Errorf("tensorwire: the outputs are %q, with no %q", names(result.Tensors), name)
	}
	data, fits := tensor.Data.([]T)
	if !fits {
		return nil, fmt.Errorf("tensorwire: %q is a %T, not a %T", name, tensor.Data, data)
	}
	return data, nil
}

// Float16 holds the bits of an IEEE 754 half-precision number.
type Float16 uint16

// Float32 gives its exact value.
func (h Float16) Float32() float32 {
	exponent, fraction := int(h>>10&0x1f), float64(h&0x3ff)
	var size float64
	switch {
	case exponent == 0:
		size = math.Ldexp(fraction, -24)
	case exponent < 0x1f:
		size = math.Ldexp(1024+fraction, exponent-25)
	case fraction == 0:
		size = math.Inf(1)
	default:
		size = math.NaN()
	}
	if h&0x8000 != 0 {
		return float32(-size)
	}
	return float32(size)
}

// BFloat16 holds the upper 16 bits of a float32.
type BFloat16 uint16

// Float32 gives its exact value.
func (h BFloat16) Float32() float32 { return math.Float32frombits(uint32(h) << 16) }

type dtype struct {
	name string
	// wire is safetensors' name. That format lacks complex128 and string, which travel as F64 and
	// U8 with one more axis.
	wire    string
	element reflect.Type
}

func (d *dtype) hasWireAxis() bool { return d.name == "complex128" || d.name == "string" }

// Of two with one wire name or one kind, the plain one comes first.
var dtypes = []*dtype{
	{"bool", "BOOL", reflect.TypeOf(false)},
	{"int8", "I8", reflect.TypeOf(int8(0))},
	{"int16", "I16", reflect.TypeOf(int16(0))},
	{"int32", "I32", reflect.TypeOf(int32(0))},
	{"int64", "I64", reflect.TypeOf(int64(0))},
	{"uint8", "U8", reflect.TypeOf(uint8(0))},
	{"uint16", "U16", reflect.TypeOf(uint16(0))},
	{"uint32", "U32", reflect.TypeOf(uint32(0))},
	{"uint64", "U64", reflect.TypeOf(uint64(0))},
	{"float16", "F16", reflect.TypeOf(Float16(0))},
	{"bfloat16", "BF16", reflect.TypeOf(BFloat16(0))},
	{"float32", "F32", reflect.TypeOf(float32(0))},
	{"float64", "F64", reflect.TypeOf(float64(0))},
	{"complex64", "C64", reflect.TypeOf(complex64(0))},
	{"complex128", "F64", reflect.TypeOf(complex128(0))},
	{"string", "U8", reflect.TypeOf("")},
}

// dtypeOf also knows a user's own type, such as `type Celsius float32`, by its kind.
func dtypeOf(element reflect.Type) (found *dtype) {
	for _, each := range dtypes {
		if each.element == element || found == nil && each.element.Kind() == element.Kind() {
			found = each
		}
	}
	return found
}

// sizeOf gives the number of elements, or -1 if a length is negative or they are too many to count.
func sizeOf(shape []int) int {
	size := 1
	for _, length := range shape {
		if length < 0 || length > 0 && size > math.MaxInt/length {
			return -1
		}
		size *= length
	}
	return size
}
