package tensorwire

import (
	"context"
	"encoding/json"
	"io"
	"math"
	"strconv"
	"time"
)

// Release is a program that an entry has or had.
type Release struct {
	Number  int    `json:"number"`
	Program string `json:"program"`
	// Time is when it was stored, or zero if that is not known.
	Time time.Time `json:"time"`
}

// WithExample gives inputs on which the entry's program must run before any put goes through.
func WithExample(inputs Inputs) Option { return Option{"example", inputs} }

// WithoutExample removes the entry's example.
func WithoutExample() Option { return Option{"example", nil} }

// IfNumber goes on only if the entry's program has this number or, with 0, if it has none.
func IfNumber(number int) Option { return Option{"if_number", number} }

// Programs gives the entry's last 20 programs, newest first.
func (s *Store) Programs(ctx context.Context, name string) ([]Release, error) {
	var history struct{ Programs []Release }
	m := entryMessage("GET", name, "/programs", nil)
	err := s.connection.send(ctx, m, func(reply io.Reader) error { return readJSON(reply, &history) })
	return history.Programs, err
}

// RollBack stores an earlier program again, under a new number. Its options are those of
// PutProgram.
func (s *Store) RollBack(
	ctx context.Context, name string, number int, options ...Option,
) (*Entry, error) {
	m := writeMessage("PUT", name, "/program", options, "example", "if_number")
	m.fields["number"] = number
	m.setJSON()
	return s.entry(ctx, m)
}

func exampleJSON(inputs Inputs) (json.RawMessage, error) {
	tensors := map[string]any{}
	for name, input := range inputs {
		o, err := toOperand(input, pointerTo("/example", name))
		if err != nil {
			return nil, err
		}
		tensors[name] = o.asJSON()
	}
	return json.Marshal(tensors)
}

func (o *operand) asJSON() map[string]any {
	if !o.untyped || o.dtype.hasWireAxis() {
		_, raw := o.wireForm()
		return map[string]any{"dtype": o.dtype.name, "shape": o.shape, "base64": append([]byte{}, raw...)}
	}
	data := make([]any, o.data.Len())
	for i := range data {
		if element := o.data.Index(i); element.CanFloat() {
			data[i] = floatJSON(element.Float())
		} else {
			data[i] = element.Interface()
		}
	}
	return map[string]any{"shape": o.shape, "data": data}
}

// floatJSON gives every number an exponent, without which a whole one would be an integer.
func floatJSON(value float64) any {
	switch {
	case math.IsNaN(value):
		return "NaN"
	case math.IsInf(value, 1):
		return "Infinity"
	case math.IsInf(value, -1):
		return "-Infinity"
	}
	return json.Number(strconv.FormatFloat(value, 'e', -1, 64))
}
