package job

// Op is a step's operation: a pointer to one of the types in this file.
// Parameters are already substituted in paths, argument lists and args.
type Op interface {
	op()
}

// Format is a way of laying out rows.
type Format string

// The formats.
const (
	CSV     Format = "csv"
	TSV     Format = "tsv"
	JSONL   Format = "jsonl"
	JSON    Format = "json"
	Parquet Format = "parquet"
	Text    Format = "text"
	Files   Format = "files"
)

// Column declares the SQL type of a column.
type Column struct {
	Name, Type string
}

// Read reads files. Settings that are left empty are detected.
type Read struct {
	Paths      []string
	Format     Format
	Columns    []Column
	AllowEmpty bool
	Rejects    string
	// MaxRejects is nil unless set.
	MaxRejects *int64
	SplitSize  int64
	// Filename adds a column of that name.
	Filename                                 bool
	Delimiter, Decimal, DateFormat, Encoding string
	Header                                   *bool
	// Hosts or AllHosts makes each host read its own files.
	Hosts    []string
	AllHosts bool
	// Subject, Since, Until and Cursor narrow a stream.
	Subject      string
	Since, Until Moment
	Cursor       string
}

// Range counts from zero to N-1 in column n.
type Range struct {
	N int64
}

// Rows holds literal rows.
type Rows struct {
	// Columns lists the keys of all rows, in order of first appearance.
	Columns []string
	// JSON holds one object per row. A scalar whose spelling a JSON number would
	// not keep, such as 01234, is a string.
	JSON []string
}

// Source reads a registered Go source. Args is a JSON object, or empty.
type Source struct {
	Name string
	Args []byte
}

// Select computes columns.
type Select struct {
	Exprs SQL
}

// Filter keeps the rows for which Expr is true.
type Filter struct {
	Expr SQL
}

// Union concatenates steps.
type Union struct {
	Steps []*Step
}

// Run pipes rows through a command: Shell, or else Argv.
type Run struct {
	Shell string
	Argv  []string
	// Input is empty unless set. Output defaults to Text.
	Input, Output Format
	Columns       []Column
	By            SQL
	EachRow       bool
	// OKExit defaults to just zero.
	OKExit   []int
	Continue bool
	Files    []string
	Env      map[string]string
}

// Call passes rows through a registered Go function. Args is as for Source.
type Call struct {
	Name string
	Args []byte
	By   SQL
}

// Coalesce merges partitions without a shuffle.
type Coalesce struct {
	N int
}

// Aggregate gives one row per key.
type Aggregate struct {
	Exprs, By SQL
}

// Distinct removes repeated rows.
type Distinct struct{}

// JoinKind says which rows a join keeps.
type JoinKind string

// The kinds of join.
const (
	Inner JoinKind = "inner"
	Left  JoinKind = "left"
	Right JoinKind = "right"
	Full  JoinKind = "full"
	Semi  JoinKind = "semi"
	Anti  JoinKind = "anti"
	Cross JoinKind = "cross"
)

// Join joins the step's input, on the left, with Right. Unless How is Cross, one
// of Using and On is set.
type Join struct {
	Right *Step
	How   JoinKind
	// Using lists column names that both sides have.
	Using SQL
	On    []KeyPair
	// Broadcast is nil unless set.
	Broadcast *bool
}

// KeyPair is an expression of each side of a join.
type KeyPair struct {
	Left, Right SQL
}

// Sort orders all rows.
type Sort struct {
	Keys SQL
}

// Limit keeps the first N rows.
type Limit struct {
	N int64
}

// Repartition deals rows into N partitions, by key if By is set.
type Repartition struct {
	N  int
	By SQL
}

// Query is the `sql` step.
type Query struct {
	Query, By SQL
	// Mentions lists the steps above whose ids appear as words in the query.
	// Only its syntax tree tells which of them, and whether Input, it reads.
	Mentions []*Step
}

// WriteMode says what a write does about existing output.
type WriteMode string

// The write modes.
const (
	ErrorIfExists WriteMode = "error"
	Append        WriteMode = "append"
	Overwrite     WriteMode = "overwrite"
)

// Write stores rows. Format is empty unless set.
type Write struct {
	Path        string
	Format      Format
	PartitionBy []string
	Mode        WriteMode
}

func (*Read) op()        {}
func (*Range) op()       {}
func (*Rows) op()        {}
func (*Source) op()      {}
func (*Select) op()      {}
func (*Filter) op()      {}
func (*Union) op()       {}
func (*Run) op()         {}
func (*Call) op()        {}
func (*Coalesce) op()    {}
func (*Aggregate) op()   {}
func (*Distinct) op()    {}
func (*Join) op()        {}
func (*Sort) op()        {}
func (*Limit) op()       {}
func (*Repartition) op() {}
func (*Query) op()       {}
func (*Write) op()       {}
