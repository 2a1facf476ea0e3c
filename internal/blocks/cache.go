package blocks

import (
	"os"
	"path/filepath"
	"strconv"
	"sync"
)

// cacheFolder lies among the folders of stages, whose keys have no dot.
const cacheFolder = ".fetched"

// Cache keeps the fetched pieces that several tasks of one stage read, as in a
// broadcast join. A piece is kept the second time it is fetched, so an ordinary
// shuffle leaves nothing here.
type Cache struct {
	store *Store
	dir   string

	mu sync.Mutex
	// copies maps each piece fetched so far to its copy, or to "" if it has none.
	copies map[string]string
	kept   int
	closed bool
}

// NewCache makes a cache, which touches the disk only if it keeps something.
func (s *Store) NewCache() *Cache {
	return &Cache{store: s, dir: filepath.Join(s.dir, cacheFolder, strconv.FormatUint(s.caches.Add(1), 10)), copies: map[string]string{}}
}

// link makes path a name for the copy of a piece, if there is one.
func (c *Cache) link(piece, path string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.copies[piece] != "" && os.Link(c.copies[piece], path) == nil
}

// offer tells of a piece that was fetched to path.
func (c *Cache) offer(piece, path string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, again := c.copies[piece]; !again || c.closed {
		c.copies[piece] = ""
		return
	}
	c.kept++
	kept := filepath.Join(c.dir, strconv.Itoa(c.kept))
	if os.MkdirAll(c.dir, 0o700) == nil && os.Link(path, kept) == nil {
		c.copies[piece] = kept
	}
}

// Close deletes the copies. Tasks that still use the cache just fetch again.
func (c *Cache) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed = true; c.kept > 0 {
		c.store.warn(os.RemoveAll(c.dir))
	}
}
