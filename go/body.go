package tensorwire

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// File is the path of a file to send as it is, such as a .npy file or a photo. It is streamed.
type File string

// FileBytes is the contents of such a file.
type FileBytes []byte

func isFile(input any) bool {
	switch input.(type) {
	case File, FileBytes:
		return true
	}
	return false
}

// A body of up to this size is copied, so that it leaves in one write with the request's head.
const smallBody = 32 << 10

// body can be read again from its start, and gives the same bytes at each attempt.
type body struct {
	mediaType string
	pieces    []*io.SectionReader
	size      int64
	opened    []*os.File
}

func (b *body) addSection(source io.ReaderAt, size int64) {
	b.pieces, b.size = append(b.pieces, io.NewSectionReader(source, 0, size)), b.size+size
}

func (b *body) addBytes(pieces ...[]byte) {
	for _, piece := range pieces {
		b.addSection(bytes.NewReader(piece), int64(len(piece)))
	}
}

func (b *body) addFile(file any) error {
	if contents, inMemory := file.(FileBytes); inMemory {
		b.addBytes(contents)
		return nil
	}
	path := string(file.(File))
	facts, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !facts.Mode().IsRegular() {
		return &fs.PathError{Op: "send", Path: path, Err: errors.New("not a regular file")}
	}
	opened, err := os.Open(path)
	if err == nil {
		b.opened = append(b.opened, opened)
		b.addSection(opened, facts.Size())
	}
	return err
}

// formPart holds bytes or, if it has a fileName, a file.
type formPart struct {
	name, fileName string
	pieces         [][]byte
	file           any
}

// filePart keeps the file's extension, which tells the server what separates a table's cells.
func filePart(name, stem string, file any) formPart {
	extension := ".bin"
	if path, named := file.(File); named && filepath.Ext(string(path)) != "" {
		extension = filepath.Ext(string(path))
	}
	return formPart{name: name, fileName: url.PathEscape(stem + extension), file: file}
}

// addForm does without mime/multipart, whose output has no size in advance and is read only once.
func (b *body) addForm(parts []formPart) error {
	boundary := randomText()
	b.mediaType = "multipart/form-data; boundary=" + boundary
	for _, part := range parts {
		head := fmt.Sprintf("--%s\r\nContent-Disposition: form-data; name=\"%s\"", boundary, part.name)
		if part.fileName != "" {
			head += `; filename="` + part.fileName + `"`
		}
		// The server need not copy tensors that are aligned.
		padding := -(b.size + int64(len(head)) + 4) & (alignment - 1)
		b.addBytes([]byte(head + strings.Repeat(" ", int(padding)) + "\r\n\r\n"))
		b.addBytes(part.pieces...)
		if part.file != nil {
			if err := b.addFile(part.file); err != nil {
				return err
			}
		}
		b.addBytes([]byte("\r\n"))
	}
	b.addBytes([]byte("--" + boundary + "--\r\n"))
	return nil
}

// open gives the bytes of one attempt.
func (b *body) open() *upload {
	readers := make([]io.Reader, len(b.pieces))
	for i, piece := range b.pieces {
		readers[i] = io.NewSectionReader(piece, 0, piece.Size())
	}
	return &upload{source: io.MultiReader(readers...)}
}

func (b *body) close() {
	for _, file := range b.opened {
		file.Close()
	}
}

// upload stops reading at Close. A transport may go on after its call has returned, when the
// slices are the caller's again.
type upload struct {
	mutex  sync.Mutex
	source io.Reader
}

func (u *upload) Read(buffer []byte) (int, error) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if u.source == nil {
		return 0, fs.ErrClosed
	}
	return u.source.Read(buffer)
}

func (u *upload) Close() error {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	u.source = nil
	return nil
}

func randomText() string {
	var random [16]byte
	if _, err := rand.Read(random[:]); err != nil {
		panic(err)
	}
	return hex.EncodeToString(random[:])
}
