package tensorwire

import "context"

// RowsChanged is a table after a change to its rows, with the counts of those.
type RowsChanged struct {
	Entry
	Inserted int64 `json:"inserted"`
	Updated  int64 `json:"updated"`
	Deleted  int64 `json:"deleted"`
}

// WithKey makes the entry a table, whose rows this tensor of distinct integers or strings names.
func WithKey(name string) Option { return Option{"key", name} }

// WithoutKey makes the entry no table.
func WithoutKey() Option { return Option{"key", nil} }

// WithColumns names the tensors that have a row for each key. With no names, all of them do.
func WithColumns(names ...string) Option { return Option{"columns", names} }

// Rows changes a table in one write. It inserts or updates the rows in upsert, which holds the key
// and other columns, and deletes those whose keys are in the slice remove. Either may be nil.
func (s *Store) Rows(
	ctx context.Context, name string, upsert Inputs, remove any, options ...Option,
) (*RowsChanged, error) {
	m := writeMessage("POST", name, "/rows/binary", options)
	tensors := Inputs{}
	for column, values := range upsert {
		tensors[column] = values
	}
	if _, taken := upsert["delete"]; taken {
		m.refuse("/upsert/delete", "cannot name a column")
	} else if remove != nil {
		tensors["delete"] = remove
	}
	m.setTensors(tensors, "/upsert")
	changed := &RowsChanged{}
	return unlessFailed(changed, s.described(ctx, m, changed, &changed.Entry))
}
