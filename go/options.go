package tensorwire

// Option changes one call. Each method names those that it takes, and refuses any other.
type Option struct {
	// field is the server's name for it. A nil value removes what an entry has.
	field string
	value any
}

// WithOutputs names the results to return. Without it, the program's last statement decides.
func WithOutputs(names ...string) Option { return Option{"outputs", names} }

// WithSeed seeds the random numbers of a program that sets no seed of its own.
func WithSeed(seed int64) Option { return Option{"seed", seed} }

// WithProgram gives the program to store, or to run in place of the entry's own.
func WithProgram(program string) Option { return Option{"program", program} }

// WithoutProgram removes the entry's program.
func WithoutProgram() Option { return Option{"program", nil} }

// WithSave names further tensors that an update stores, or whose dtype it may change.
func WithSave(names ...string) Option { return Option{"save", names} }

// IfMatch goes on only if the entry is at this version or, with "*", if it exists.
func IfMatch(version string) Option { return Option{"If-Match", version} }

// IfNoneMatch, with "*", goes on only if there is no such entry.
func IfNoneMatch(version string) Option { return Option{"If-None-Match", version} }
