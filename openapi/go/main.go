// Calls Tensorwire through the client that is generated from core.json. Arguments: [in.npy out.npy]
package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"log"
	"os"

	tw "example.com/you/tensorwire"
)

func main() {
	config := tw.NewConfiguration()
	config.Servers[0].URL = "http://localhost:8000"
	if url := os.Getenv("TENSORWIRE_URL"); url != "" {
		config.Servers[0].URL = url
	}
	client := tw.NewAPIClient(config)
	key := os.Getenv("TENSORWIRE_API_KEY")
	ctx := context.WithValue(context.Background(), tw.ContextAccessToken, key)

	x := tw.Tensor{Dtype: "float64", Shape: []int64{2, 2}, Data: []any{4, 2, 2, 2}}
	inverted, _, err := client.OpsAPI.RunOp(ctx, "inverse").RequestBody(map[string]any{"x": x}).Execute()
	check(err)
	fmt.Println("inverse", inverted.Result.Data)

	// base64 holds the little-endian bytes, and keeps integers that Data would read as float64.
	var packed bytes.Buffer
	values := []int64{1, 2, 3, 1<<53 + 1}
	check(binary.Write(&packed, binary.LittleEndian, values))
	x = tw.Tensor{Dtype: "int64", Shape: []int64{2, 2}}
	x.SetBase64(base64.StdEncoding.EncodeToString(packed.Bytes()))
	turned, _, err := client.OpsAPI.RunOp(ctx, "transpose").RequestBody(map[string]any{"x": x}).Execute()
	check(err)
	raw, err := base64.StdEncoding.DecodeString(turned.Result.GetBase64())
	check(err)
	check(binary.Read(bytes.NewReader(raw), binary.LittleEndian, values))
	fmt.Println("transpose", values)

	// A result can be sent back as it came.
	piped, _, err := client.PipelinesAPI.Pipeline(ctx).PipelineRequest(tw.PipelineRequest{
		Inputs: map[string]tw.Tensor{"a": *inverted.Result},
		Steps: []map[string]any{
			{"id": "square", "op": "matmul", "a": "a", "b": "a"},
			{"id": "total", "op": "sum", "x": "square"},
		},
	}).Execute()
	check(err)
	fmt.Println("pipeline", piped.Outputs["total"].Data)

	program := tw.NewEvaluateRequest("np.trace(a @ a)")
	program.SetInputs(map[string]tw.Tensor{"a": *inverted.Result})
	evaluated, _, err := client.ProgramsAPI.Evaluate(ctx).EvaluateRequest(*program).Execute()
	check(err)
	fmt.Println("program", evaluated.Outputs["result"].Data)

	x = tw.Tensor{Dtype: "float64", Shape: []int64{2, 2}, Data: []any{1, 2, 2, 4}}
	_, _, err = client.OpsAPI.RunOp(ctx, "inverse").RequestBody(map[string]any{"x": x}).Execute()
	if problem, ok := asProblem(err); ok {
		fmt.Println("error", problem.Status, problem.Code)
	}

	if len(os.Args) == 3 {
		// In a form, a.npy would be the input a. A lone file serves a program of one input.
		source, err := os.Open(os.Args[1])
		check(err)
		form := client.FormsAPI.SendForm(ctx, "evaluate").Inputs([]*os.File{source})
		reply, _, err := form.Program("transposé = x.transpose(2, 0, 1)").Execute()
		check(err)
		keep(reply, os.Args[2])
	}
}

// A reply is a temporary file, which is the caller's to remove.
func keep(reply *os.File, path string) {
	defer os.Remove(reply.Name())
	content, err := os.ReadFile(reply.Name())
	check(err)
	check(os.WriteFile(path, content, 0o644))
}

func asProblem(err error) (problem tw.Problem, ok bool) {
	var failure *tw.GenericOpenAPIError
	if errors.As(err, &failure) {
		problem, ok = failure.Model().(tw.Problem)
	}
	return problem, ok
}

func check(err error) {
	if problem, ok := asProblem(err); ok {
		log.Fatalf("%s: %s", problem.Code, problem.Detail)
	} else if err != nil {
		log.Fatal(err)
	}
}
