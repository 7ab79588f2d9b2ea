package tensorwire

import (
	"errors"
	"fmt"
	"strings"
)

// Error is a refusal by the server or by this package, or a request that got no answer.
type Error struct {
	// Code is for programs, such as "SHAPE_MISMATCH". With no answer it is "CONNECTION_FAILED",
	// "TIMEOUT" or "CANCELLED", or "WRITE_UNCERTAIN" if a write may have been applied.
	Code string `json:"code"`
	// Detail is for people.
	Detail string `json:"detail"`
	// Pointer is the JSON pointer of the field at fault, if there is one.
	Pointer string `json:"pointer"`
	// Context holds the values involved, such as "line". Its numbers are json.Number.
	Context map[string]any `json:"context"`
	// Messages are the lines that a program printed before it failed.
	Messages []string `json:"messages"`
	// Status is the HTTP status, or 0 if there was no reply.
	Status    int    `json:"-"`
	RequestID string `json:"request_id"`
	cause     error
}

func (e *Error) Error() string { return e.Code + ": " + e.Detail }

// Unwrap gives the cause, such as context.Canceled or a network error.
func (e *Error) Unwrap() error { return e.cause }

// Code gives the code of the Error in err's chain, or "" if there is none.
func Code(err error) string {
	var found *Error
	if errors.As(err, &found) {
		return found.Code
	}
	return ""
}

func refusal(code, pointer, problem string, values ...any) *Error {
	field := strings.ReplaceAll(strings.TrimPrefix(pointer, "/"), "/", ".")
	detail := field + " " + fmt.Sprintf(problem, values...) + "."
	return &Error{Code: code, Detail: detail, Pointer: pointer}
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

func pointerTo(parent, name string) string { return parent + "/" + pointerEscapes.Replace(name) }
