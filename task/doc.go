// Package task is what users implement: Go functions for the `call` step, and
// sources for the `source` step. Add them to a [Registry] and start a worker
// with it.
//
// # Rows
//
// A row is a struct. Each exported field is a column, named by its `sluice` tag,
// or else its `json` tag, or else its own name in snake case (UserID is user_id).
// The tag "-" leaves a field out, and the fields of an embedded struct count as
// the row's own. Input columns that the struct lacks are not read.
//
//	bool                       BOOLEAN
//	int8 … int64, int          TINYINT … BIGINT
//	uint8 … uint64, uint       UTINYINT … UBIGINT
//	float32, float64           FLOAT, DOUBLE
//	string, []byte             VARCHAR, BLOB
//	time.Time                  TIMESTAMP, in UTC and to the microsecond
//	time.Time `sluice:",date"` DATE
//	[]T, map[K]V, struct       list, MAP, STRUCT
//	*T                         T, or null
//
// A null reads as a nil pointer, slice or map, and fails the task in any other
// field. A nil pointer is written as null, and a nil slice or map as an empty one.
//
// # Arguments
//
// A step's `args` fill a struct whose fields are named as a row's are. Values
// are decoded as by encoding/json, and a time.Duration from text such as "90s".
// An argument that the struct lacks fails the job.
//
// # Failure
//
// A task can run more than once, and several run at a time. An error or a panic
// fails the attempt, drops its rows and is retried, unless it is [Permanent].
package task
