// Tensors travel as their own memory, which must therefore be little-endian.
//go:build !(mips || mips64 || ppc64 || s390x)

package tensorwire

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"sort"
	"strings"
	"unsafe"
)

const (
	metadataKey   = "__metadata__"
	lengthBytes   = 8
	alignment     = 64
	longestHeader = 64 << 20
)

var errNoSafetensors = errors.New("it is not a safetensors file")

type headerEntry struct {
	DType   string   `json:"dtype"`
	Shape   []int    `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"`
}

func memoryOf(slice reflect.Value) []byte {
	return unsafe.Slice((*byte)(slice.UnsafePointer()), slice.Len()*int(slice.Type().Elem().Size()))
}

// wireForm gives the shape and the bytes that stand for it in a file.
func (o *operand) wireForm() ([]int, []byte) {
	shape := append([]int{}, o.shape...)
	switch o.dtype.name {
	case "complex128":
		shape = append(shape, 2)
	case "string":
		width := 1
		for i := 0; i < o.data.Len(); i++ {
			if length := o.data.Index(i).Len(); length > width {
				width = length
			}
		}
		padded := make([]byte, o.data.Len()*width)
		for i := 0; i < o.data.Len(); i++ {
			copy(padded[i*width:], o.data.Index(i).String())
		}
		return append(shape, width), padded
	}
	return shape, memoryOf(o.data)
}

// writeSafetensors gives the header and then the tensors' bytes, widest first to keep them aligned.
func writeSafetensors(operands map[string]*operand, texts map[string]string) [][]byte {
	order := names(operands)
	alignmentOf := func(i int) int {
		if dtype := operands[order[i]].dtype; dtype.name != "string" {
			return int(dtype.element.Size())
		}
		return 1
	}
	sort.SliceStable(order, func(i, j int) bool { return alignmentOf(i) > alignmentOf(j) })

	header, pieces, offset := map[string]any{}, [][]byte{nil}, int64(0)
	listed := map[string][]string{"untyped": nil}
	for _, name := range order {
		o := operands[name]
		shape, data := o.wireForm()
		header[name] = headerEntry{o.dtype.wire, shape, [2]int64{offset, offset + int64(len(data))}}
		pieces, offset = append(pieces, data), offset+int64(len(data))
		if o.dtype.hasWireAxis() {
			listed[o.dtype.name] = append(listed[o.dtype.name], name)
		}
		if o.untyped {
			listed["untyped"] = append(listed["untyped"], name)
		}
	}
	metadata := map[string]string{}
	for key, each := range listed {
		metadata[key] = strings.Join(each, "\n")
	}
	for key, text := range texts {
		metadata[key] = text
	}
	header[metadataKey] = metadata

	text, _ := json.Marshal(header) // It holds only strings and integers.
	text = append(text, bytes.Repeat([]byte{' '}, -(lengthBytes+len(text))&(alignment-1))...)
	pieces[0] = append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...)
	return pieces
}

func readHeader(file io.Reader) (map[string]headerEntry, map[string]string, error) {
	var length uint64
	if binary.Read(file, binary.LittleEndian, &length) != nil || length > longestHeader {
		return nil, nil, errNoSafetensors
	}
	text := make([]byte, length)
	if _, err := io.ReadFull(file, text); err != nil {
		return nil, nil, err
	}
	var members map[string]json.RawMessage
	err := json.Unmarshal(text, &members)
	entries, metadata := map[string]headerEntry{}, map[string]string{}
	for name, member := range members {
		var entry headerEntry
		if name == metadataKey {
			err = json.Unmarshal(member, &metadata)
		} else if err = json.Unmarshal(member, &entry); err == nil {
			entries[name] = entry
		}
		if err != nil {
			break
		}
	}
	return entries, metadata, err
}

// readSafetensors reads each tensor straight into a slice of its own.
func readSafetensors(file io.Reader) (map[string]Tensor, map[string]string, error) {
	entries, metadata, err := readHeader(file)
	if err != nil {
		return nil, nil, err
	}
	marked := map[string]*dtype{}
	for _, each := range dtypes {
		if listed := metadata[each.name]; each.hasWireAxis() && listed != "" {
			for _, name := range strings.Split(listed, "\n") {
				marked[name] = each
			}
		}
	}
	order := names(entries)
	sort.Slice(order, func(i, j int) bool {
		a, b := entries[order[i]].Offsets, entries[order[j]].Offsets
		return a[0] < b[0] || a[0] == b[0] && a[1] < b[1]
	})
	tensors, offset := make(map[string]Tensor, len(order)), int64(0)
	for _, name := range order {
		entry := entries[name]
		if entry.Offsets[0] != offset {
			return nil, nil, errNoSafetensors
		}
		if tensors[name], err = readTensor(file, entry, marked[name]); err != nil {
			return nil, nil, fmt.Errorf("%q: %w", name, err)
		}
		offset = entry.Offsets[1]
	}
	return tensors, metadata, nil
}

func readTensor(file io.Reader, entry headerEntry, marked *dtype) (Tensor, error) {
	var element reflect.Type
	for _, each := range dtypes {
		if each.wire == entry.DType && !each.hasWireAxis() {
			element = each.element
		}
	}
	size, span := sizeOf(entry.Shape), entry.Offsets[1]-entry.Offsets[0]
	if element == nil || size < 0 || float64(size)*float64(element.Size()) != float64(span) {
		return Tensor{}, errors.New("its dtype is unknown, or its shape does not fit its bytes")
	}
	data := reflect.MakeSlice(reflect.SliceOf(element), size, size)
	if _, err := io.ReadFull(file, memoryOf(data)); err != nil || marked == nil {
		return Tensor{Shape: append([]int{}, entry.Shape...), Data: data.Interface()}, err
	}

	last := len(entry.Shape) - 1
	if last < 0 || marked.wire != entry.DType || marked.name != "string" && entry.Shape[last] != 2 {
		return Tensor{}, errors.New("it cannot be " + marked.name)
	}
	shape, width := entry.Shape[:last], entry.Shape[last]
	if marked.name != "string" {
		return Shaped(unsafe.Slice((*complex128)(data.UnsafePointer()), size/2), shape...), nil
	}
	texts, padded := make([]string, sizeOf(shape)), data.Bytes()
	for i := range texts {
		texts[i] = string(bytes.TrimRight(padded[i*width:(i+1)*width], "\x00"))
	}
	return Shaped(texts, shape...), nil
}

func names[T any](named map[string]T) []string {
	sorted := make([]string, 0, len(named))
	for name := range named {
		sorted = append(sorted, name)
	}
	sort.Strings(sorted)
	return sorted
}
