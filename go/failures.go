package tensorwire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"time"
)

const longestProblem = 1 << 20

// failure says why an attempt failed, and so whether another is of use and is safe.
type failure struct {
	err error
	// passing means that it may go otherwise next time.
	passing      bool
	mayBeApplied bool
	retryAfter   time.Duration
}

// final gives the error that ends a call. Once a write is in doubt, a later refusal settles nothing.
func (f *failure) final(inDoubt bool) error {
	if code := Code(f.err); !inDoubt || code == "ALREADY_APPLIED" || code == "WRITE_UNCERTAIN" {
		return f.err
	}
	detail := fmt.Sprintf("The write may have been applied; read the entry to find out. %v", f.err)
	return &Error{Code: "WRITE_UNCERTAIN", Detail: detail, cause: f.err}
}

func badReply(response *http.Response, reply io.Reader) *failure {
	problem := &Error{Status: response.StatusCode}
	text := io.LimitReader(reply, longestProblem)
	err := readJSON(text, problem)
	io.Copy(io.Discard, text)
	if err != nil || problem.Code == "" || problem.Detail == "" {
		return foreignReply(response, nil)
	}
	// nginx words its own errors as the service does, but never calls a doubtful write OVERLOADED.
	uncertain := problem.Code == "WRITE_UNCERTAIN"
	return &failure{
		err:          problem,
		passing:      uncertain || problem.Code == "OVERLOADED" || problem.Code == "RATE_LIMITED",
		mayBeApplied: uncertain,
		retryAfter:   secondsIn(response.Header, "Retry-After"),
	}
}

var foreignCodes = map[int]string{
	401: "UNAUTHORIZED", 404: "NOT_FOUND", 413: "BODY_TOO_LARGE", 429: "OVERLOADED",
	502: "OVERLOADED", 503: "OVERLOADED", 504: "DEADLINE_EXCEEDED",
}

// foreignReply is for an answer that is not the service's own, such as a proxy's.
func foreignReply(response *http.Response, cause error) *failure {
	status := response.StatusCode
	code, known := foreignCodes[status]
	if !known {
		code = "INTERNAL"
	}
	const detail = "The answer, with status %d, is not Tensorwire's; check the URL, and any proxy on the way."
	return &failure{
		err:          &Error{Code: code, Detail: fmt.Sprintf(detail, status), Status: status, cause: cause},
		passing:      code == "OVERLOADED",
		mayBeApplied: status < 300 || status >= 500,
		retryAfter:   secondsIn(response.Header, "Retry-After"),
	}
}

func (c *connection) noReply(ctx context.Context, cause error, connected bool) *failure {
	if ctx.Err() != nil {
		return &failure{err: c.stopped(ctx), mayBeApplied: connected}
	}
	detail := fmt.Sprintf("The server at %s did not answer (%v). Check that it is running.", c.address, cause)
	return &failure{
		err:          &Error{Code: "CONNECTION_FAILED", Detail: detail, cause: cause},
		passing:      connected || c.reached.Load(),
		mayBeApplied: connected,
	}
}

func (c *connection) stopped(ctx context.Context) error {
	if ctx.Err() == context.Canceled {
		return &Error{Code: "CANCELLED", Detail: "The call was cancelled.", cause: ctx.Err()}
	}
	detail := fmt.Sprintf("The server at %s did not answer in time.", c.address)
	return &Error{Code: "TIMEOUT", Detail: detail, cause: ctx.Err()}
}

// isLocal says whether the fault lies with a file of this machine.
func isLocal(err error) bool {
	var local *fs.PathError
	return errors.As(err, &local)
}
