package tensorwire

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/url"
	"os"
	"strings"
	"time"
)

// Store has the entries that a server keeps: named tensors and, if wanted, a program that uses them.
// Beside the options that it names, each method that writes takes IfMatch and IfNoneMatch.
type Store struct{ connection *connection }

// TensorSpec is a tensor without its elements.
type TensorSpec struct {
	DType string `json:"dtype"`
	Shape []int  `json:"shape"`
}

// Entry describes one version of an entry.
type Entry struct {
	Name      string                `json:"name"`
	Version   string                `json:"version"`
	SizeBytes int64                 `json:"size_bytes"`
	Tensors   map[string]TensorSpec `json:"tensors"`
	Program   string                `json:"program"`
	// ProgramNumber counts its programs from 1, and is 0 if it has none.
	ProgramNumber int  `json:"program_number"`
	HasExample    bool `json:"has_example"`
	// Inputs are the names that its program needs from a caller.
	Inputs []string `json:"inputs"`
	// Key and Columns are empty unless it is a table.
	Key     string   `json:"key"`
	Columns []string `json:"columns"`
}

// ListedEntry is an entry, as the list shows it.
type ListedEntry struct {
	Name      string    `json:"name"`
	SizeBytes int64     `json:"size_bytes"`
	Modified  time.Time `json:"modified"`
}

// Updated is an entry after an update, with the outputs that were asked for.
type Updated struct {
	Entry
	Outputs *Result
}

var putFields = []string{"program", "key", "columns", "example"}

func entryMessage(method, name, route string, options []Option, allowed ...string) *message {
	m := newMessage(method, "/v1/store/", options, append([]string{"If-Match"}, allowed...)...)
	m.addName(name, "/name", route)
	return m
}

func writeMessage(method, name, route string, options []Option, allowed ...string) *message {
	m := entryMessage(method, name, route, options, append([]string{"If-None-Match"}, allowed...)...)
	m.writes = true
	return m
}

// described sends a message whose reply describes an entry, and fills `reply` with that.
func (s *Store) described(ctx context.Context, m *message, reply any, entry *Entry) error {
	return s.connection.send(ctx, m, func(body io.Reader) error {
		if err := readJSON(body, reply); err != nil || entry.Version != "" {
			return err
		}
		return errors.New("it describes no entry")
	})
}

func (s *Store) entry(ctx context.Context, m *message) (*Entry, error) {
	entry := &Entry{}
	return unlessFailed(entry, s.described(ctx, m, entry, entry))
}

// Put creates an entry, or replaces its tensors. Its options are WithProgram, WithKey, WithColumns,
// WithExample and those that remove them. The entry keeps what they do not name.
func (s *Store) Put(
	ctx context.Context, name string, tensors Inputs, options ...Option,
) (*Entry, error) {
	m := writeMessage("PUT", name, "/binary", options, putFields...)
	m.setTensors(tensors, "/tensors")
	return s.entry(ctx, m)
}

// PutFile is Put with all the tensors of a file, which it streams. A lone tensor with no name
// takes the entry's.
func (s *Store) PutFile(
	ctx context.Context, name, path string, options ...Option,
) (*Entry, error) {
	m := writeMessage("PUT", name, "/binary", options, putFields...)
	if len(m.fields) == 0 {
		m.fail(m.body.addFile(File(path)))
	} else {
		m.fail(m.body.addForm(append(m.textParts(), filePart("inputs", name, File(path)))))
	}
	return s.entry(ctx, m)
}

// CopyFrom creates or replaces an entry as a copy of the entry source, with no upload.
func (s *Store) CopyFrom(
	ctx context.Context, name, source string, options ...Option,
) (*Entry, error) {
	m := writeMessage("PUT", name, "", options)
	m.setText("from", source)
	m.setJSON()
	return s.entry(ctx, m)
}

// PutProgram sets an entry's program, and keeps its tensors. An empty one removes it. Its options
// are WithExample, WithoutExample and IfNumber.
func (s *Store) PutProgram(
	ctx context.Context, name, program string, options ...Option,
) (*Entry, error) {
	m := writeMessage("PUT", name, "/program", options, "example", "if_number")
	if m.fields["program"] = nil; program != "" {
		m.setText("program", program)
	}
	m.setJSON()
	return s.entry(ctx, m)
}

// Describe gives an entry's version, its program, and its tensors' dtypes and shapes.
func (s *Store) Describe(ctx context.Context, name string) (*Entry, error) {
	return s.entry(ctx, entryMessage("GET", name, "", nil))
}

// Get gives an entry's tensors. Its option is IfMatch.
func (s *Store) Get(ctx context.Context, name string, options ...Option) (*Result, error) {
	return s.connection.result(ctx, entryMessage("GET", name, "/binary", options))
}

// Download streams an entry into a safetensors file, which PutFile restores. The file is replaced
// in one step, so after a failure the old one is still there. Its option is IfMatch.
func (s *Store) Download(
	ctx context.Context, name, path string, options ...Option,
) error {
	draft := path + "." + randomText()
	defer os.Remove(draft)
	m := entryMessage("GET", name, "/binary", options)
	if err := s.connection.send(ctx, m, func(reply io.Reader) error { return save(reply, draft) }); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

func save(reply io.Reader, path string) error {
	var header bytes.Buffer
	if _, _, err := readHeader(io.TeeReader(reply, &header)); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := io.Copy(file, io.MultiReader(&header, reply)); err != nil {
		return err
	}
	return file.Close()
}

// List gives every entry, in the order of their names.
func (s *Store) List(ctx context.Context) ([]ListedEntry, error) {
	entries := []ListedEntry{}
	for after := ""; ; {
		var page struct {
			Entries []ListedEntry
			Next    string
		}
		m := newMessage("GET", "/v1/store", nil)
		m.query = url.Values{"after": {after}, "limit": {"1000"}}
		if err := s.connection.send(ctx, m, func(r io.Reader) error { return readJSON(r, &page) }); err != nil {
			return nil, err
		}
		if entries, after = append(entries, page.Entries...), page.Next; after == "" {
			return entries, nil
		}
	}
}

// Delete removes an entry.
func (s *Store) Delete(ctx context.Context, name string, options ...Option) error {
	return s.connection.send(ctx, writeMessage("DELETE", name, "", options), func(reply io.Reader) error {
		if count, _ := io.CopyN(io.Discard, reply, 1); count > 0 {
			return errors.New("it should have no body")
		}
		return nil
	})
}

// Evaluate runs the entry's program, with its tensors in scope. Its options are WithProgram,
// WithOutputs, WithSeed and IfMatch.
func (s *Store) Evaluate(
	ctx context.Context, name string, inputs Inputs, options ...Option,
) (*Result, error) {
	m := entryMessage("POST", name, "/evaluate/binary", options, "program", "outputs", "seed")
	m.setTensors(inputs, "/inputs")
	return s.connection.result(ctx, m)
}

// Update runs a program, and stores the entry's tensors that it changed. Its options are WithSave,
// WithOutputs and WithSeed.
func (s *Store) Update(
	ctx context.Context, name, program string, inputs Inputs, options ...Option,
) (*Updated, error) {
	m := writeMessage("POST", name, "/update/binary", options, "save", "outputs", "seed")
	m.setText("program", program)
	m.setTensors(inputs, "/inputs")
	updated := &Updated{Outputs: &Result{}}
	return unlessFailed(updated, s.connection.send(ctx, m, func(reply io.Reader) error {
		metadata, err := updated.Outputs.read(reply)
		if err != nil {
			return err
		}
		return readJSON(strings.NewReader(metadata["description"]), &updated.Entry)
	}))
}
