// Makes calls with the Go client.
package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"strconv"
	"time"

	tw "tensorwire"
)

type object = map[string]any

type step struct {
	Client *struct {
		URL     string
		APIKey  string `json:"api_key"`
		Retries int
	}
	Call            string
	Args            []any
	Options         object
	Timeout, Cancel float64
}

var slices = object{
	"bool": []bool{}, "int8": []int8{}, "int16": []int16{}, "int32": []int32{}, "int64": []int64{},
	"uint8": []uint8{}, "uint16": []uint16{}, "uint32": []uint32{}, "uint64": []uint64{},
	"float16": []tw.Float16{}, "bfloat16": []tw.BFloat16{}, "float32": []float32{},
	"float64": []float64{}, "complex64": []complex64{}, "complex128": []complex128{},
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func listOf[T any](value any) []T {
	list := []T{}
	for _, item := range value.([]any) {
		list = append(list, native(item).(T))
	}
	return list
}

func tensor(given object) tw.Tensor {
	shape := listOf[int](given["shape"])
	if given["dtype"] == "string" {
		return tw.Shaped(listOf[string](given["data"]), shape...)
	}
	raw := must(base64.StdEncoding.DecodeString(given["base64"].(string)))
	kind := reflect.TypeOf(slices[given["dtype"].(string)])
	size := len(raw) / int(kind.Elem().Size())
	data := reflect.MakeSlice(kind, size, size).Interface()
	must(0, binary.Read(bytes.NewReader(raw), binary.LittleEndian, data))
	return tw.Tensor{Shape: shape, Data: data}
}

// list has the type of its items, if they agree.
func list(given []any) any {
	items := listOf[any](given)
	kind := reflect.TypeOf(0)
	for i, item := range items {
		if i > 0 && reflect.TypeOf(item) != kind {
			return items
		}
		kind = reflect.TypeOf(item)
	}
	typed := reflect.MakeSlice(reflect.SliceOf(kind), 0, 0)
	for _, item := range items {
		typed = reflect.Append(typed, reflect.ValueOf(item))
	}
	return typed.Interface()
}

func native(value any) any {
	switch value := value.(type) {
	case json.Number:
		if integer, err := strconv.Atoi(value.String()); err == nil {
			return integer
		}
		return must(value.Float64())
	case []any:
		return list(value)
	case object:
		switch {
		case value["dtype"] != nil && value["shape"] != nil:
			return tensor(value)
		case value["file"] != nil:
			return tw.File(value["file"].(string))
		case value["integer"] != nil:
			return must(strconv.ParseUint(value["integer"].(string), 10, 64))
		case value["float"] != nil:
			return must(strconv.ParseFloat(value["float"].(string), 64))
		}
		inputs := tw.Inputs{}
		for name, each := range value {
			inputs[name] = native(each)
		}
		return inputs
	}
	return value
}

func widened[T interface{ Float32() float32 }](halves []T) (floats []float32) {
	for _, half := range halves {
		floats = append(floats, half.Float32())
	}
	return floats
}

func outputs(result *tw.Result, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	tensors := object{}
	for name, tensor := range result.Tensors {
		described, data := object{"dtype": tensor.DType(), "shape": tensor.Shape}, tensor.Data
		switch elements := data.(type) {
		case []tw.Float16:
			data = widened(elements)
		case []tw.BFloat16:
			data = widened(elements)
		}
		var raw bytes.Buffer
		if tensors[name] = described; binary.Write(&raw, binary.LittleEndian, data) == nil {
			described["base64"] = base64.StdEncoding.EncodeToString(raw.Bytes())
		} else {
			described["data"] = data
		}
	}
	return object{"tensors": tensors, "messages": result.Messages}, nil
}

func option(name string, value any) tw.Option {
	if value == nil {
		return map[string]tw.Option{
			"program": tw.WithoutProgram(), "key": tw.WithoutKey(), "columns": tw.WithColumns(),
			"example": tw.WithoutExample(),
		}[name]
	}
	switch name {
	case "outputs":
		return tw.WithOutputs(value.([]string)...)
	case "save":
		return tw.WithSave(value.([]string)...)
	case "seed":
		return tw.WithSeed(int64(value.(int)))
	case "program":
		return tw.WithProgram(value.(string))
	case "key":
		return tw.WithKey(value.(string))
	case "columns":
		return tw.WithColumns(value.([]string)...)
	case "example":
		return tw.WithExample(value.(tw.Inputs))
	case "if_number":
		return tw.IfNumber(value.(int))
	case "if_match":
		return tw.IfMatch(value.(string))
	case "if_none_match":
		return tw.IfNoneMatch(value.(string))
	}
	panic(name)
}

func call(ctx context.Context, client *tw.Client, s step) (any, error) {
	var options []tw.Option
	for name, value := range s.Options {
		options = append(options, option(name, native(value)))
	}
	text := func(i int) string { text, _ := s.Args[i].(string); return text }
	inputs := func(i int) tw.Inputs { inputs, _ := native(s.Args[i]).(tw.Inputs); return inputs }
	path := func(i int) string { return string(native(s.Args[i]).(tw.File)) }
	switch store := client.Store; s.Call {
	case "evaluate":
		return outputs(client.Evaluate(ctx, text(0), inputs(1), options...))
	case "run":
		return outputs(client.Run(ctx, text(0), inputs(1)))
	case "store.put":
		return store.Put(ctx, text(0), inputs(1), options...)
	case "store.put_file":
		return store.PutFile(ctx, text(0), path(1), options...)
	case "store.put_program":
		return store.PutProgram(ctx, text(0), text(1), options...)
	case "store.copy_from":
		return store.CopyFrom(ctx, text(0), text(1), options...)
	case "store.rows":
		return store.Rows(ctx, text(0), inputs(1), native(s.Args[2]), options...)
	case "store.programs":
		return store.Programs(ctx, text(0))
	case "store.roll_back":
		return store.RollBack(ctx, text(0), native(s.Args[1]).(int), options...)
	case "store.describe":
		return store.Describe(ctx, text(0))
	case "store.get":
		return outputs(store.Get(ctx, text(0), options...))
	case "store.download":
		return nil, store.Download(ctx, text(0), path(1), options...)
	case "store.list":
		return store.List(ctx)
	case "store.delete":
		return nil, store.Delete(ctx, text(0), options...)
	case "store.evaluate":
		return outputs(store.Evaluate(ctx, text(0), inputs(1), options...))
	case "store.update":
		updated, err := store.Update(ctx, text(0), text(1), inputs(2), options...)
		if err != nil {
			return nil, err
		}
		return struct {
			tw.Entry
			Outputs any `json:"outputs"`
		}{updated.Entry, must(outputs(updated.Outputs, nil))}, nil
	}
	panic(s.Call)
}

func outcome(client *tw.Client, s step) object {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if s.Cancel > 0 {
		time.AfterFunc(time.Duration(s.Cancel*1e9), cancel)
	}
	if s.Timeout > 0 {
		ctx, cancel = context.WithTimeout(ctx, time.Duration(s.Timeout*1e9))
		defer cancel()
	}
	result, err := call(ctx, client, s)
	if err == nil {
		return object{"gives": result}
	}
	var failure *tw.Error
	if !errors.As(err, &failure) || ctx.Err() != nil && !errors.Is(err, ctx.Err()) {
		panic(err)
	}
	return object{"fails": struct {
		*tw.Error
		Status int `json:"status"`
	}{failure, failure.Status}}
}

func main() {
	var client *tw.Client
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for in.UseNumber(); in.More(); {
		var s step
		must(0, in.Decode(&s))
		if c := s.Client; c != nil {
			client = must(tw.NewClient(c.URL, tw.Config{APIKey: c.APIKey, Retries: c.Retries}))
		}
		must(0, out.Encode(outcome(client, s)))
	}
}
