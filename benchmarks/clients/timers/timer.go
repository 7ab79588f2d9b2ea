// Times the Go client.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"sort"
	"time"

	"tensorwire"
)

func turn(client *tensorwire.Client, elements int, seconds float64) float64 {
	x := make([]float32, elements)
	for i := range x {
		x[i] = 1
	}
	var times []float64
	var negated []float32
	for began := time.Now(); times == nil || time.Since(began).Seconds() < seconds; {
		start := time.Now()
		result, err := client.Evaluate(context.Background(), "-x", tensorwire.Inputs{"x": x})
		if err != nil {
			log.Fatal(err)
		}
		negated = result.Tensors["result"].Data.([]float32)
		times = append(times, time.Since(start).Seconds())
	}
	for i := range x {
		if negated[i] != -1 {
			log.Fatal("The result is wrong.")
		}
	}
	sort.Float64s(times)
	return times[len(times)/2]
}

func main() {
	client, err := tensorwire.NewClient(os.Args[1], tensorwire.Config{})
	for err == nil {
		var elements int
		var seconds float64
		if _, err = fmt.Scanln(&elements, &seconds); err == nil {
			fmt.Println(turn(client, elements, seconds))
		}
	}
}
