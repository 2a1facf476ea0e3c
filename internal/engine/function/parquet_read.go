package function

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"

	"github.com/parquet-go/parquet-go"

	"github.com/sluice/sluice/internal/udf"
)

// batchSize is the number of values that a column moves at once.
const batchSize = 512

// parquetReader reads rows from a file, touching only the columns that they have.
type parquetReader struct {
	file    *os.File
	groups  []parquet.RowGroup
	columns []*columnReader
	decode  decoder
	// left counts the rows still to be read.
	left int64
	err  error
}

func openParquet(path string, row *udf.Type) (*parquetReader, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	r := &parquetReader{file: file}
	if err := r.open(row); err != nil {
		r.close()
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return r, nil
}

func (r *parquetReader) open(row *udf.Type) error {
	info, err := r.file.Stat()
	if err != nil {
		return err
	}
	content, err := parquet.OpenFile(r.file, info.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return err
	}
	r.groups, r.left = content.RowGroups(), content.NumRows()
	r.decode, err = r.structDecoder(row, content.Root(), "")
	return err
}

func (r *parquetReader) next(row reflect.Value) (bool, error) {
	if r.left == 0 {
		return false, nil
	}
	r.left--
	r.decode(row)
	return r.err == nil, r.err
}

// fail keeps the first error. Decoding goes on harmlessly to the end of the row.
func (r *parquetReader) fail(err error) { r.err = cmp.Or(r.err, err) }

func (r *parquetReader) close() {
	for _, c := range r.columns {
		c.closeChunk()
	}
	_ = r.file.Close() // It was only read.
}

// columnReader yields the values of one leaf column, across pages and row groups.
type columnReader struct {
	reader *parquetReader
	index  int
	// group is the row group after that of pages.
	group  int
	pages  parquet.Pages
	page   parquet.Page
	values parquet.ValueReader
	// batch[at:] is read and not yet taken.
	batch []parquet.Value
	at    int
}

var noValue parquet.Value

// peek gives the next value, or a null at the end. The bytes of a value last
// until the next call.
func (c *columnReader) peek() *parquet.Value {
	if c.at == len(c.batch) && !c.fill() {
		return &noValue
	}
	return &c.batch[c.at]
}

func (c *columnReader) take() *parquet.Value {
	value := c.peek()
	if value == &noValue {
		c.reader.fail(fmt.Errorf("read %s: %w", c.reader.file.Name(), io.ErrUnexpectedEOF))
	} else {
		c.at++
	}
	return value
}

func (c *columnReader) fill() bool {
	c.batch, c.at = c.batch[:0], 0
	for len(c.batch) == 0 && c.reader.err == nil {
		var err error
		switch {
		case c.values != nil:
			err = c.readValues()
		case c.pages != nil:
			err = c.readPage()
		case c.group < len(c.reader.groups):
			c.pages = c.reader.groups[c.group].ColumnChunks()[c.index].Pages()
			c.group++
		default:
			return false
		}
		if err != nil && !errors.Is(err, io.EOF) {
			c.reader.fail(fmt.Errorf("read %s: %w", c.reader.file.Name(), err))
		}
	}
	return len(c.batch) > 0
}

func (c *columnReader) readValues() error {
	n, err := c.values.ReadValues(c.batch[:cap(c.batch)])
	c.batch = c.batch[:n]
	if err != nil {
		c.values = nil
	}
	return err
}

func (c *columnReader) readPage() error {
	page, err := c.pages.ReadPage()
	if err != nil {
		c.closeChunk()
		return err
	}
	parquet.Release(c.page)
	c.page, c.values = page, page.Values()
	return nil
}

func (c *columnReader) closeChunk() {
	parquet.Release(c.page)
	if c.pages != nil {
		_ = c.pages.Close() // It only returns buffers.
	}
	c.pages, c.page = nil, nil
}
