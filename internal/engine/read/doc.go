// Package read is the read step: it finds files, works out their columns, cuts
// them into splits, and gives each task a SQL relation over its split.
//
// Planning looks only at a sample, so its Schema is a guess, which every task
// checks as it reads:
//
//	List (on each host, then Merge) → Table.Split → Open, in each task
//
// When the data contradicts the guess, a task fails with dag.Replan and a Hint,
// and the planner takes the exact way, after which no such failure is left:
//
//	List with exact set → Table.Split → Survey, as tasks → Table.Widen → Open
//
// A Replan without a Hint says that a file changed: plan as at first.
//
// Lines reach DuckDB in one of two ways. Plain ones go as they are, in place or
// as a copied range (plain.go) that may have only the needed fields (sieve.go).
// Whatever DuckDB would misread or could not place in an error, and all of an
// exact table, is first framed into records and written to a tidy file that
// carries each one's line number (tidy.go).
//
// Objects in buckets are files too (objects.go, fetch.go), and a range of a stream
// is one whose records are messages (ListMessages, in messages.go).
//
// Table, Schema, Split and Findings are plain data that msgpack can carry.
// Errors that another attempt would repeat are a *dag.Failure of kind Fatal.
// Messages name file and place; the caller adds the step.
package read
