package job

// The limits of a document. Each is checked before the work that it bounds.
const (
	// MaxDocument bounds, in bytes, a document and the parameters given with it.
	MaxDocument = 1 << 20
	// MaxSteps bounds the steps of a job.
	MaxSteps = 10_000

	maxNesting = 64
	// maxExpansion bounds, in bytes, what aliases and parameters each expand to.
	maxExpansion = 8 << 20
	// maxName bounds, in bytes, ids and the names of jobs, pools and parameters.
	maxName     = 200
	maxRetries  = 1000
	maxProblems = 100
	// A suggestion costs the number of names times the square of their length.
	maxSearches, maxSuggested = 10, 40
)
