package tensorwire

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
	"unicode"
)

// Config holds a client's settings. Its zero value gives the defaults.
type Config struct {
	// APIKey is sent as a bearer key.
	APIKey string
	// Timeout bounds each attempt of a call whose context has no deadline. The default is two
	// minutes, and a negative one is no limit.
	Timeout time.Duration
	// Retries is the number of attempts after the first. The default is 4, and -1 is none.
	Retries int
	// Header is sent with every request.
	Header http.Header
	// Transport is your own, for certificates, a proxy or tracing. It must not retry requests.
	Transport http.RoundTripper
}

const (
	firstPause      = 100 * time.Millisecond
	longestPause    = 10 * time.Second
	idleConnections = 32
	livenessPath    = "/health/live"
)

// connection sends messages to one server, with its key, timeout and retries.
type connection struct {
	Config
	address string
	// A server that was reached before may be restarting. One that never was is a wrong address.
	reached atomic.Bool
	// window is how long the server remembers a write's Idempotency-Key, once it has been asked.
	window atomic.Pointer[time.Duration]
}

func newConnection(address string, config Config) (*connection, error) {
	if address = strings.TrimSpace(address); !strings.Contains(address, "://") {
		address = "http://" + address
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" ||
		parsed.User != nil || strings.ContainsAny(address, "?#") {
		return nil, errors.New("tensorwire: the URL must be an http or https one, with no user or query")
	}
	c := &connection{Config: config, address: strings.TrimRight(address, "/")}
	c.Header = http.Header{}
	for name, values := range config.Header {
		c.Header[http.CanonicalHeaderKey(name)] = append([]string(nil), values...)
	}
	if key := strings.TrimSpace(config.APIKey); strings.IndexFunc(key, unicode.IsControl) >= 0 {
		return nil, errors.New("tensorwire: the API key holds a control character")
	} else if key != "" {
		c.Header.Set("Authorization", "Bearer "+key)
	}
	if c.Timeout == 0 {
		c.Timeout = 2 * time.Minute
	}
	if c.Retries == 0 {
		c.Retries = 4
	}
	if c.Transport == nil {
		c.Transport = &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			MaxIdleConnsPerHost: idleConnections,
			IdleConnTimeout:     time.Minute,
			DisableCompression:  true,
		}
	}
	return c, nil
}

// reader takes in the body of a successful reply.
type reader func(io.Reader) error

func (c *connection) result(ctx context.Context, m *message) (*Result, error) {
	result := &Result{}
	err := c.send(ctx, m, func(reply io.Reader) error {
		_, err := result.read(reply)
		return err
	})
	return unlessFailed(result, err)
}

func unlessFailed[T any](value *T, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	return value, nil
}

func (c *connection) send(ctx context.Context, m *message, read reader) error {
	defer m.body.close()
	if m.fault != nil {
		return m.fault
	}
	var repeatableUntil time.Time
	if m.writes {
		// Given the header in its usual spelling, net/http would itself send the write again.
		m.header["idempotency-key"] = []string{randomText()}
		// Half of the window is left for the repeat to arrive in. Round(0) gives the wall clock,
		// which runs on while the machine sleeps.
		repeatableUntil = time.Now().Round(0).Add(c.repeatWindow(ctx) / 2)
	}
	inDoubt, backoff := false, firstPause
	for failures := 0; ; failures++ {
		failed := c.attempt(ctx, m, read)
		if failed == nil {
			return nil
		}
		inDoubt = inDoubt || m.writes && failed.mayBeApplied
		pause := failed.retryAfter + backoff/2 + time.Duration(rand.Int63n(int64(backoff/2)))
		if pause > longestPause {
			pause = longestPause
		} else {
			backoff *= 2
		}
		tooLate := inDoubt && !time.Now().Add(pause).Before(repeatableUntil)
		if !failed.passing || failures >= c.Retries || tooLate {
			return failed.final(inDoubt)
		}
		timer := time.NewTimer(pause)
		select {
		case <-timer.C:
		case <-ctx.Done():
			timer.Stop()
		}
	}
}

// repeatWindow asks before the first write. After a doubtful one, a newer server might answer.
func (c *connection) repeatWindow(ctx context.Context) time.Duration {
	if c.window.Load() == nil && c.Retries > 0 {
		c.attempt(ctx, newMessage("GET", livenessPath, nil), func(io.Reader) error { return nil })
	}
	if window := c.window.Load(); window != nil {
		return *window
	}
	return 0
}

func (c *connection) newRequest(ctx context.Context, m *message, content io.Reader) (*http.Request, error) {
	if m.body.size <= smallBody {
		whole := make([]byte, m.body.size)
		if _, err := io.ReadFull(content, whole); err != nil {
			return nil, err
		}
		content = bytes.NewReader(whole)
	}
	request, err := http.NewRequestWithContext(ctx, m.method, c.address+m.path, content)
	if err != nil {
		return nil, err
	}
	request.URL.RawQuery, request.ContentLength = m.query.Encode(), m.body.size
	request.Header = c.Header.Clone()
	for name, values := range m.header {
		request.Header[name] = values
	}
	if m.body.mediaType != "" {
		request.Header.Set("Content-Type", m.body.mediaType)
	}
	return request, nil
}

func (c *connection) attempt(ctx context.Context, m *message, read reader) *failure {
	if ctx.Err() != nil {
		return &failure{err: c.stopped(ctx)}
	}
	if _, bounded := ctx.Deadline(); !bounded && c.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.Timeout)
		defer cancel()
	}
	var connecting atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { connecting.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { connecting.Store(false) },
	})
	content := m.body.open()
	defer content.Close()
	request, err := c.newRequest(ctx, m, content)
	if err != nil {
		return &failure{err: err}
	}
	// An http.Client would add only redirects, which must not be followed.
	response, err := c.Transport.RoundTrip(request)
	if err != nil {
		return c.noReply(ctx, err, !connecting.Load())
	}
	defer response.Body.Close()
	c.reached.Store(true)
	reply := &download{source: response.Body}
	if response.StatusCode/100 != 2 {
		return badReply(response, reply)
	}
	if m.writes || m.path == livenessPath {
		window := secondsIn(response.Header, "Idempotency-Window")
		c.window.Store(&window)
	}
	if err = read(reply); err == nil {
		// A connection is reused only once its reply has been read to the end.
		_, err = io.Copy(io.Discard, reply)
	}
	switch {
	case reply.broken != nil:
		return c.noReply(ctx, reply.broken, true)
	case isLocal(err):
		return &failure{err: err}
	case err != nil:
		return foreignReply(response, err)
	}
	return nil
}

// download tells a connection that broke from a reply that made no sense.
type download struct {
	source io.Reader
	broken error
}

func (d *download) Read(buffer []byte) (int, error) {
	count, err := d.source.Read(buffer)
	if err != nil && err != io.EOF {
		d.broken = err
	}
	return count, err
}

func secondsIn(header http.Header, name string) time.Duration {
	seconds, _ := strconv.ParseUint(header.Get(name), 10, 32)
	return time.Duration(seconds) * time.Second
}
