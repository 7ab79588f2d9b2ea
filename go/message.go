package tensorwire

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"
)

// message is a request in the making. It keeps its first fault, which sending it returns.
type message struct {
	method, path string
	query        url.Values
	header       http.Header
	// fields go beside the tensors as text, or else make a JSON body.
	fields map[string]any
	body   body
	// writes marks a request that changes the store.
	writes bool
	fault  error
}

func newMessage(method, path string, options []Option, allowed ...string) *message {
	m := &message{method: method, path: path, header: http.Header{}, fields: map[string]any{}}
	for _, option := range options {
		known := false
		for _, field := range allowed {
			known = known || field == option.field
		}
		text, isText := option.value.(string)
		example, isExample := option.value.(Inputs)
		switch {
		case !known:
			m.refuse("/"+option.field, "is no option of this call")
		case strings.HasPrefix(option.field, "If-") && text == "*":
			m.header.Set(option.field, text)
		case strings.HasPrefix(option.field, "If-"):
			m.header.Set(option.field, `"`+strings.Trim(text, `"`)+`"`)
		case isExample:
			text, err := exampleJSON(example)
			m.fields[option.field] = text
			m.fail(err)
		case isText:
			m.setText(option.field, text)
		default:
			m.fields[option.field] = option.value
		}
	}
	return m
}

func (m *message) fail(err error) {
	if m.fault == nil {
		m.fault = err
	}
}

func (m *message) refuse(pointer, problem string) {
	m.fail(refusal("INVALID_REQUEST", pointer, problem))
}

// addName extends the path by a name, and then by a route.
func (m *message) addName(name, pointer, route string) {
	// A URL would read these as steps through its path.
	if strings.Trim(name, ".") == "" || strings.Contains(name, "/") {
		m.refuse(pointer, "must be a name")
	}
	m.path += url.PathEscape(name) + route
}

func (m *message) setText(field, text string) {
	// The server takes an empty text to remove the entry's, which an empty file does not mean.
	if text == "" || !utf8.ValidString(text) {
		m.refuse("/"+field, "is empty, or is not valid UTF-8")
	}
	m.fields[field] = text
}

func (m *message) setJSON() {
	text, err := json.Marshal(m.fields)
	m.fail(err)
	m.body.mediaType = "application/json"
	m.body.addBytes(text)
}

// texts gives the fields as a file's metadata and a form's parts spell them.
func (m *message) texts() map[string]string {
	texts := map[string]string{}
	for field, value := range m.fields {
		switch value := value.(type) {
		case nil:
			texts[field] = ""
		case json.RawMessage:
			texts[field] = string(value)
		case []string:
			texts[field] = strings.Join(value, ",")
		default:
			texts[field] = fmt.Sprint(value)
		}
	}
	return texts
}

func (m *message) textParts() (parts []formPart) {
	for field, text := range m.texts() {
		parts = append(parts, formPart{name: field, pieces: [][]byte{[]byte(text)}})
	}
	return parts
}

// setTensors makes the body: one safetensors file, in a form if there are other files too.
func (m *message) setTensors(inputs Inputs, parent string) {
	operands, files := map[string]*operand{}, []formPart(nil)
	for _, name := range names(inputs) {
		pointer := pointerTo(parent, name)
		if name == metadataKey || strings.ContainsAny(name, "\"\\\r\n") || !utf8.ValidString(name) {
			m.refuse(pointer, "cannot name a tensor")
		} else if isFile(inputs[name]) {
			files = append(files, filePart("inputs."+name, "file", inputs[name]))
		} else {
			var err error
			operands[name], err = toOperand(inputs[name], pointer)
			m.fail(err)
		}
	}
	switch {
	case m.fault != nil:
	case files == nil:
		m.body.addBytes(writeSafetensors(operands, m.texts())...)
	default:
		// The reply has the format of the first file.
		parts := []formPart{{name: "inputs", pieces: writeSafetensors(operands, nil)}}
		m.fail(m.body.addForm(append(append(parts, m.textParts()...), files...)))
	}
}

func readJSON(reply io.Reader, into any) error {
	decoder := json.NewDecoder(reply)
	decoder.UseNumber()
	return decoder.Decode(into)
}

// read fills the result from a safetensors file, and gives that file's metadata.
func (r *Result) read(reply io.Reader) (metadata map[string]string, err error) {
	r.Tensors, metadata, err = readSafetensors(reply)
	if listed := metadata["messages"]; listed != "" {
		err = json.Unmarshal([]byte(listed), &r.Messages)
	}
	return metadata, err
}
