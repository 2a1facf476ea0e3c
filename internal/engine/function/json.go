package function

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"reflect"
	"strconv"

	"github.com/sluice/sluice/internal/udf"
)

// jsonWriter writes JSON Lines with the values that DuckDB would give, so that a
// result does not depend on whether SQL came after the function.
type jsonWriter struct {
	out     io.Writer
	row     *udf.Type
	line    bytes.Buffer
	strings *json.Encoder
	size    int64
	// column is the one being written, for errors.
	column string
	err    error
}

func newJSONWriter(out io.Writer, row *udf.Type) *jsonWriter {
	w := &jsonWriter{out: out, row: row}
	w.strings = json.NewEncoder(&w.line)
	w.strings.SetEscapeHTML(false)
	return w
}

func (w *jsonWriter) add(row reflect.Value) error {
	w.line.Reset()
	w.value(row, w.row)
	w.line.WriteByte('\n')
	if w.err != nil {
		return w.err
	}
	n, err := w.out.Write(w.line.Bytes())
	w.size += int64(n)
	return err
}

func (w *jsonWriter) finish() (int64, error) { return w.size, nil }
func (w *jsonWriter) abandon()               {}

func (w *jsonWriter) value(v reflect.Value, t *udf.Type) {
	if t.Pointer && v.IsNil() {
		w.line.WriteString("null")
		return
	}
	switch v = reflect.Indirect(v); t.Kind {
	case udf.Bool:
		w.line.WriteString(strconv.FormatBool(v.Bool()))
	case udf.Int:
		w.line.Write(strconv.AppendInt(w.line.AvailableBuffer(), v.Int(), 10))
	case udf.Uint:
		w.line.Write(strconv.AppendUint(w.line.AvailableBuffer(), v.Uint(), 10))
	case udf.Float:
		w.float(v.Float())
	case udf.String:
		w.text(v.String())
	case udf.Bytes:
		w.text(blobText(v.Bytes()))
	case udf.Timestamp:
		w.text(timeOf(v).UTC().Format("2006-01-02 15:04:05.999999"))
	case udf.Date:
		w.text(timeOf(v).Format("2006-01-02"))
	case udf.List:
		w.sequence("[]", v.Len(), func(i int) { w.value(v.Index(i), t.Elem) })
	case udf.Map:
		keys := sortedKeys(v)
		w.sequence("{}", len(keys), func(i int) { w.member(keyText(keys[i]), v.MapIndex(keys[i]), t.Elem) })
	case udf.Struct:
		w.sequence("{}", len(t.Fields), func(i int) {
			f := t.Fields[i]
			if t == w.row {
				w.column = f.Name
			}
			w.member(f.Name, v.FieldByIndex(f.Index), f.Type)
		})
	}
}

func (w *jsonWriter) sequence(brackets string, n int, item func(int)) {
	w.line.WriteByte(brackets[0])
	for i := range n {
		if i > 0 {
			w.line.WriteByte(',')
		}
		item(i)
	}
	w.line.WriteByte(brackets[1])
}

func (w *jsonWriter) member(name string, v reflect.Value, t *udf.Type) {
	w.text(name)
	w.line.WriteByte(':')
	w.value(v, t)
}

func (w *jsonWriter) text(text string) {
	w.err = cmp.Or(w.err, checkText(text, w.column), w.strings.Encode(text))
	w.line.Truncate(w.line.Len() - 1) // Encode ends with a line break.
}

// float writes as strings the three values that JSON has no number for.
func (w *jsonWriter) float(f float64) {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		w.text("NaN")
	case math.IsInf(f, 1):
		w.text("Infinity")
	case math.IsInf(f, -1):
		w.text("-Infinity")
	case size >= 1e21 || size != 0 && size < 1e-6:
		w.line.Write(strconv.AppendFloat(w.line.AvailableBuffer(), f, 'e', -1, 64))
	default:
		w.line.Write(strconv.AppendFloat(w.line.AvailableBuffer(), f, 'f', -1, 64))
		if f == math.Trunc(f) {
			w.line.WriteString(".0")
		}
	}
}

func keyText(key reflect.Value) string {
	switch {
	case key.CanInt():
		return strconv.FormatInt(key.Int(), 10)
	case key.CanUint():
		return strconv.FormatUint(key.Uint(), 10)
	}
	return key.String()
}

// blobText spells bytes as a BLOB cast to VARCHAR does.
func blobText(blob []byte) string {
	var text []byte
	for _, b := range blob {
		if b < ' ' || b > '~' || b == '\\' || b == '\'' || b == '"' {
			text = fmt.Appendf(text, `\x%02X`, b)
		} else {
			text = append(text, b)
		}
	}
	return string(text)
}
