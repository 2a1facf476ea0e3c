package job

// Submission is a document and what came with it. Encoded with bus.Marshal, it
// is the Spec of a job in package dag.
type Submission struct {
	Document []byte
	// Params overrides the document's defaults.
	Params map[string]string
	// Files names the manifest of the files that were shipped, if any were.
	Files string
	// Scope is unique to the job, across installations and for ever, and holds
	// only letters, digits and dashes. It goes into the names of staged files and
	// the keys of result stages.
	Scope string
	// Salt goes into the keys of datasets that other jobs may not reuse. It is
	// Scope, except that a retry keeps the Salt of the job it repeats.
	Salt string
}
