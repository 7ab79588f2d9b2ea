package tensorwire

import (
	"reflect"
	"strings"
	"unicode/utf8"
)

const highestRank = 32

// operand is an input that has been checked. Its data is a flat slice.
type operand struct {
	dtype   *dtype
	shape   []int
	data    reflect.Value
	untyped bool
}

func isList(kind reflect.Kind) bool { return kind == reflect.Slice || kind == reflect.Array }

// toOperand reads whatever serves as an input. One number has no dtype, as in Python.
func toOperand(input any, pointer string) (*operand, error) {
	tensor, err := toTensor(input, pointer)
	if err != nil {
		return nil, err
	}
	data := reflect.ValueOf(tensor.Data)
	if data.Kind() != reflect.Slice {
		return nil, refusal("INVALID_TENSOR", pointer, "has a %T as its Data, not a slice", tensor.Data)
	}
	o := &operand{shape: tensor.Shape, data: data, untyped: tensor.Untyped}
	if kind := data.Type().Elem().Kind(); kind == reflect.Int || kind == reflect.Uint {
		o.data, o.untyped = widened(data), true
	}
	if o.shape == nil {
		o.shape = []int{data.Len()}
	}
	if o.dtype = dtypeOf(o.data.Type().Elem()); o.dtype == nil {
		const problem = "holds %s, which is no dtype; give a slice of numbers, bools or strings"
		return nil, refusal("UNSUPPORTED_DTYPE", pointer, problem, data.Type().Elem())
	}
	return o, o.check(pointer)
}

func (o *operand) check(pointer string) error {
	if sizeOf(o.shape) != o.data.Len() {
		const problem = "has %d elements, which do not make the shape %v"
		return refusal("INVALID_TENSOR", pointer, problem, o.data.Len(), o.shape)
	}
	switch o.dtype.name {
	case "bool", "int64", "uint64", "float64", "complex128":
	case "string":
		for i := 0; i < o.data.Len(); i++ {
			if text := o.data.Index(i).String(); !utf8.ValidString(text) || strings.Contains(text, "\x00") {
				return refusal("INVALID_TENSOR", pointer, "has a NUL or invalid UTF-8 in element %d", i)
			}
		}
	default:
		if o.untyped {
			const problem = "is %s, but only bools and 64-bit numbers may be Untyped"
			return refusal("INVALID_TENSOR", pointer, problem, o.dtype.name)
		}
	}
	return nil
}

func toTensor(input any, pointer string) (Tensor, error) {
	switch value := reflect.ValueOf(input); {
	case input == nil:
	case value.Type() == reflect.TypeOf(Tensor{}):
		return input.(Tensor), nil
	case isList(value.Kind()):
		return flattened(value, pointer)
	case dtypeOf(value.Type()) != nil || value.CanInt() || value.CanUint():
		return Tensor{Shape: []int{}, Data: alone(value), Untyped: true}, nil
	}
	const problem = "is a %T; give a Tensor, a slice, a number, a string or a File"
	return Tensor{}, refusal("INVALID_TENSOR", pointer, problem, input)
}

// alone gives a slice of one element, in the widest type of its kind.
func alone(value reflect.Value) any {
	switch half := value.Interface().(type) {
	case Float16:
		return []float64{float64(half.Float32())}
	case BFloat16:
		return []float64{float64(half.Float32())}
	}
	switch {
	case value.CanInt():
		return []int64{value.Int()}
	case value.CanUint() && int64(value.Uint()) >= 0:
		return []int64{int64(value.Uint())}
	case value.CanUint():
		return []uint64{value.Uint()}
	case value.CanFloat():
		return []float64{value.Float()}
	case value.CanComplex():
		return []complex128{value.Complex()}
	case value.Kind() == reflect.Bool:
		return []bool{value.Bool()}
	}
	return []string{value.String()}
}

// widened gives an []int or a []uint, whose size depends on the machine, 64 bits an element.
func widened(data reflect.Value) reflect.Value {
	wide := reflect.TypeOf(int64(0))
	if data.Type().Elem().Kind() == reflect.Uint {
		wide = reflect.TypeOf(uint64(0))
	}
	result := reflect.MakeSlice(reflect.SliceOf(wide), data.Len(), data.Len())
	for i := 0; i < data.Len(); i++ {
		result.Index(i).Set(data.Index(i).Convert(wide))
	}
	return result
}

// flattened joins the rows of nested slices or arrays. A flat slice is not copied.
func flattened(value reflect.Value, pointer string) (Tensor, error) {
	shape, rows, element := []int{value.Len()}, []reflect.Value{value}, value.Type().Elem()
	if value.Kind() == reflect.Slice && !isList(element.Kind()) {
		return Tensor{Data: value.Interface()}, nil
	}
	for ; isList(element.Kind()); element = element.Elem() {
		if len(shape) == highestRank {
			return Tensor{}, refusal("INVALID_TENSOR", pointer, "has over %d axes", highestRank)
		}
		var inner []reflect.Value
		for _, row := range rows {
			for i := 0; i < row.Len(); i++ {
				inner = append(inner, row.Index(i))
			}
		}
		length := 0
		if len(inner) > 0 {
			length = inner[0].Len()
		} else if element.Kind() == reflect.Array {
			length = element.Len()
		}
		for _, row := range inner {
			if row.Len() != length {
				const problem = "has rows of %d and of %d on axis %d"
				return Tensor{}, refusal("INVALID_TENSOR", pointer, problem, length, row.Len(), len(shape))
			}
		}
		shape, rows = append(shape, length), inner
	}
	size, length := sizeOf(shape), shape[len(shape)-1]
	data := reflect.MakeSlice(reflect.SliceOf(element), size, size)
	for i, row := range rows {
		reflect.Copy(data.Slice(i*length, size), row)
	}
	return Tensor{Shape: shape, Data: data.Interface()}, nil
}
