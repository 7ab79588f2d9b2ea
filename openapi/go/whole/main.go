// Uses the names that the whole spec gives to each op. Arguments: [in.npy out.npy]
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	tw "example.com/you/tensorwire"
)

func main() {
	config := tw.NewConfiguration()
	if url := os.Getenv("TENSORWIRE_URL"); url != "" {
		config.Servers[0].URL = url
	} else {
		config.Servers[0].URL = "http://localhost:8000"
	}
	config.AddDefaultHeader("Authorization", "Bearer "+os.Getenv("TENSORWIRE_API_KEY"))
	client, ctx := tw.NewAPIClient(config), context.Background()

	x := tw.Tensor{Dtype: "float64", Shape: []int64{2, 2}, Data: []any{4, 2, 2, 2}}
	inverted, _, err := client.OpsAPI.Inverse(ctx).InverseRequest(tw.InverseRequest{X: x}).Execute()
	check(err)
	piped, _, err := client.PipelinesAPI.Pipeline(ctx).PipelineRequest(tw.PipelineRequest{
		Inputs: map[string]tw.Tensor{"a": inverted.Result},
		Steps: []tw.Step{
			{MatmulStep: &tw.MatmulStep{Id: "square", Op: "matmul", A: "a", B: "a"}},
			{SumStep: &tw.SumStep{Id: "total", Op: "sum", X: "square"}},
		},
	}).Execute()
	check(err)
	fmt.Println("pipeline", piped.Outputs["total"].Data)

	if len(os.Args) == 3 {
		source, err := os.Open(os.Args[1])
		check(err)
		reply, _, err := client.BinaryAPI.TransposeBinary(ctx).Body(source).Perm("2,0,1").Execute()
		check(err)
		// It is a temporary file, which is the caller's to remove.
		defer os.Remove(reply.Name())
		content, err := os.ReadFile(reply.Name())
		check(err)
		check(os.WriteFile(os.Args[2], content, 0o644))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
