package bus

import (
	"errors"
	"fmt"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// maxDepth bounds the nesting of a message.
const maxDepth = 128

var errTruncated = errors.New("a declared length exceeds the message")

// checkShape verifies that data is exactly one msgpack value, within maxDepth.
// The decoder trusts declared lengths and recurses freely, so five bytes could
// otherwise cost it hundreds of megabytes.
func checkShape(data []byte) error {
	var owed [maxDepth + 1]int // values still to come at each depth
	depth := 0
	owed[0] = 1
	for {
		for owed[depth] == 0 {
			if depth == 0 {
				if len(data) > 0 {
					return errors.New("bytes follow the value")
				}
				return nil
			}
			depth--
		}
		owed[depth]--
		size, children, err := measure(data)
		if err != nil {
			return err
		}
		data = data[size:]
		if children > 0 {
			if depth == maxDepth {
				return fmt.Errorf("nested more than %d deep", maxDepth)
			}
			depth++
			owed[depth] = children
		}
	}
}

// layout says what follows a type byte.
type layout struct {
	// counted is the width of a big-endian count, and fixed the bytes after it.
	counted, fixed int
	// Each unit of the count adds so many bytes, or so many values.
	bytes, values int
	valid         bool
}

var layouts = func() (table [256]layout) {
	for code, l := range map[byte]layout{
		msgpcode.Nil: {}, msgpcode.False: {}, msgpcode.True: {},
		msgpcode.Uint8: {fixed: 1}, msgpcode.Uint16: {fixed: 2}, msgpcode.Uint32: {fixed: 4}, msgpcode.Uint64: {fixed: 8},
		msgpcode.Int8: {fixed: 1}, msgpcode.Int16: {fixed: 2}, msgpcode.Int32: {fixed: 4}, msgpcode.Int64: {fixed: 8},
		msgpcode.Float: {fixed: 4}, msgpcode.Double: {fixed: 8},
		msgpcode.Str8: {counted: 1, bytes: 1}, msgpcode.Str16: {counted: 2, bytes: 1}, msgpcode.Str32: {counted: 4, bytes: 1},
		msgpcode.Bin8: {counted: 1, bytes: 1}, msgpcode.Bin16: {counted: 2, bytes: 1}, msgpcode.Bin32: {counted: 4, bytes: 1},
		msgpcode.Array16: {counted: 2, values: 1}, msgpcode.Array32: {counted: 4, values: 1},
		msgpcode.Map16: {counted: 2, values: 2}, msgpcode.Map32: {counted: 4, values: 2},
		// The only extension in use is the timestamp, in its three sizes.
		msgpcode.FixExt4: {fixed: 5}, msgpcode.FixExt8: {fixed: 9}, msgpcode.Ext8: {counted: 1, fixed: 1, bytes: 1},
	} {
		l.valid = true
		table[code] = l
	}
	return table
}()

// measure gives the size of the first value apart from its children, and how
// many children follow it.
func measure(data []byte) (size, children int, err error) {
	if len(data) == 0 {
		return 0, 0, errTruncated
	}
	switch code := data[0]; {
	case msgpcode.IsFixedNum(code):
		size = 1
	case msgpcode.IsFixedString(code):
		size = 1 + int(code&msgpcode.FixedStrMask)
	case msgpcode.IsFixedArray(code):
		size, children = 1, int(code&msgpcode.FixedArrayMask)
	case msgpcode.IsFixedMap(code):
		size, children = 1, 2*int(code&msgpcode.FixedMapMask)
	default:
		l := layouts[code]
		if !l.valid {
			return 0, 0, fmt.Errorf("unknown type byte %#x", code)
		}
		if len(data) <= l.counted {
			return 0, 0, errTruncated
		}
		count := 0
		for _, b := range data[1 : 1+l.counted] {
			count = count<<8 | int(b)
		}
		size, children = 1+l.counted+l.fixed+count*l.bytes, count*l.values
	}
	if size+children > len(data) {
		return 0, 0, errTruncated
	}
	return size, children, nil
}
