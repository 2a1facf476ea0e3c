package bus

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"

	"github.com/vmihailenco/msgpack/v5"
)

// FormatVersion is the first byte of every encoded message. Fields are stored by
// name and unknown ones are skipped, so adding a field needs no new version.
const FormatVersion = 1

var (
	// ErrMalformed marks a message that no release of Sluice wrote.
	ErrMalformed = errors.New("malformed message")
	// ErrNewerFormat marks a message that only a later release can read.
	ErrNewerFormat = errors.New("message from a newer release of Sluice")
)

// lastFormatVersion keeps version bytes apart from the first byte of any text.
const lastFormatVersion = 8

// Marshal encodes a value as a format version followed by msgpack.
func Marshal[T any](value T) ([]byte, error) {
	var buf bytes.Buffer
	buf.WriteByte(FormatVersion)
	enc := msgpack.GetEncoder()
	defer msgpack.PutEncoder(enc)
	enc.Reset(&buf)
	enc.UseCompactInts(true)
	enc.SetSortMapKeys(true)
	if err := encodeSparse(enc, reflect.ValueOf(value)); err != nil {
		return nil, fmt.Errorf("encode %T: %w", value, err)
	}
	return buf.Bytes(), nil
}

// Unmarshal decodes what Marshal wrote. It is safe on any input.
func Unmarshal[T any](data []byte, value *T) error {
	if len(data) == 0 || data[0] == 0 || data[0] > lastFormatVersion {
		return fmt.Errorf("%w: no format version", ErrMalformed)
	}
	version, body := data[0], data[1:]
	if err := checkShape(body); err != nil {
		return fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	if version > FormatVersion {
		return fmt.Errorf("%w: it has format %d, and this one reads up to %d", ErrNewerFormat, version, FormatVersion)
	}
	if err := msgpack.Unmarshal(body, value); err != nil {
		return fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return nil
}
