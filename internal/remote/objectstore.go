package remote

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
)

// chunkSize is the one that NATS clients use.
const chunkSize = 128 << 10

// objectStore works on a bucket's stream, in the layout that all NATS clients
// share: an object is a message that describes it, and chunks on a subject of
// their own. The library cannot read a range, rename over an object, or find the
// chunks of an upload that died.
type objectStore struct {
	*log
	// stores opens the buckets that links lead to.
	stores *Stores

	mu      sync.Mutex
	indexes map[string][]chunk
}

func (s *Stores) objectStore(ctx context.Context, at Location) (*objectStore, error) {
	b, own, err := s.account(ctx, at)
	if err != nil {
		return nil, err
	}
	if err := own.checkName(at, "OBJ_"+at.Name); err != nil {
		return nil, err
	}
	store, err := openObjectStore(ctx, s, b, at)
	if err != nil {
		return nil, err
	}
	return store, own.checkOrigins(at, store.config)
}

func openObjectStore(ctx context.Context, s *Stores, b *bus.Bus, at Location) (*objectStore, error) {
	l, err := openLog(ctx, b, at, "OBJ_"+at.Name)
	return &objectStore{log: l, stores: s, indexes: map[string][]chunk{}}, err
}

func (s *objectStore) chunkSubject(id string) string { return "$O." + s.at.Name + ".C." + id }

func (s *objectStore) infoSubject(key string) string {
	return "$O." + s.at.Name + ".M." + base64.URLEncoding.EncodeToString([]byte(key))
}

// description is a key's message, and its place in the stream.
type description struct {
	jetstream.ObjectInfo
	seq uint64
}

// infos gives the description of every key, those of deleted objects too.
func (s *objectStore) infos(ctx context.Context) (map[string]description, error) {
	infos := map[string]description{}
	err := s.walk(ctx, walk{subject: "$O." + s.at.Name + ".M.>", next: 1, last: math.MaxUint64, use: func(m *Message) error {
		if len(infos) == maxListed {
			return dag.Fatalf("%s holds more than %d objects", s.at, maxListed)
		}
		info, err := s.decode(m)
		infos[info.Name] = description{info, m.Seq}
		return err
	}})
	return infos, err
}

func (s *objectStore) decode(m *Message) (info jetstream.ObjectInfo, err error) {
	if err := json.Unmarshal(m.Data, &info); err != nil {
		return info, dag.Fatalf("%s is damaged: message %d describes no object", s.at, m.Seq)
	}
	info.ModTime = m.Time
	return info, nil
}

// info describes a key that was never used as deleted.
func (s *objectStore) info(ctx context.Context, key string) (jetstream.ObjectInfo, error) {
	m, err := s.last(ctx, s.infoSubject(key))
	if err != nil || m == nil {
		return jetstream.ObjectInfo{Deleted: true}, natsFailure(s.at.At(key), orDenied(s.bus, s.config.Name, err))
	}
	return s.decode(m)
}

// object follows a link. It gives nil for a deleted object, and for a link to none.
func (s *objectStore) object(ctx context.Context, info jetstream.ObjectInfo) (*Object, error) {
	key, holder := info.Name, s
	options := cmp.Or(info.Opts, &jetstream.ObjectMetaOptions{})
	if link := options.Link; link != nil && !info.Deleted {
		if link.Name == "" {
			return nil, nil
		}
		var err error
		if holder, err = s.sibling(ctx, link.Bucket); err != nil {
			return nil, err
		}
		if info, err = holder.info(ctx, link.Name); err != nil {
			return nil, err
		}
		options = cmp.Or(info.Opts, &jetstream.ObjectMetaOptions{})
	}
	if info.Deleted || options.Link != nil {
		return nil, nil
	}
	return &Object{
		Key: key, Size: int64(info.Size), Version: info.Digest, Modified: info.ModTime, Note: info.Metadata[noteKey],
		Chunks: Chunks{Bucket: holder.at.Name, ID: info.NUID, Count: int(info.Chunks), Size: int64(options.ChunkSize)},
	}, nil
}

func (s *objectStore) sibling(ctx context.Context, name string) (*objectStore, error) {
	if name == s.at.Name {
		return s, nil
	}
	other, err := s.stores.Bucket(ctx, Location{Scheme: Objects, Name: name})
	store, _ := other.(*objectStore)
	return store, err
}

func (s *objectStore) List(ctx context.Context, prefix string) (objects []Object, err error) {
	infos, err := s.infos(ctx)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(infos, func(key string, _ description) bool { return !strings.HasPrefix(key, prefix) })
	for _, key := range slices.Sorted(maps.Keys(infos)) {
		o, err := s.object(ctx, infos[key].ObjectInfo)
		if err != nil {
			return nil, err
		}
		if o != nil {
			objects = append(objects, *o)
		}
	}
	return objects, nil
}

func (s *objectStore) Stat(ctx context.Context, key string) (*Object, error) {
	info, err := s.info(ctx, key)
	if err != nil {
		return nil, err
	}
	return s.object(ctx, info)
}

// Put first marks a new key as deleted, naming the chunks to come, so that Clear
// finds them if the upload dies.
func (s *objectStore) Put(ctx context.Context, key string, content io.ReaderAt, size int64) error {
	old, err := s.info(ctx, key)
	if err != nil {
		return err
	}
	step := min(chunkSize, s.bus.Conn.MaxPayload())
	info := s.describe(key, Chunks{ID: rand.Text()[:22], Size: step})
	if info.Deleted = old.Deleted && size > step; info.Deleted {
		if err := s.announce(ctx, info); err != nil {
			return err
		}
	}
	digest, out := sha256.New(), newSender(s.bus, s.at.At(key))
	for offset := int64(0); offset < size && err == nil; offset += step {
		data := make([]byte, min(step, size-offset))
		if _, err = io.ReadFull(io.NewSectionReader(content, offset, size), data); err == nil {
			digest.Write(data)
			info.Chunks++
			err = out.send(ctx, &nats.Msg{Subject: s.chunkSubject(info.NUID), Data: data})
		}
	}
	if err := cmp.Or(err, out.flush(ctx)); err != nil {
		return cmp.Or(err, s.purge(context.WithoutCancel(ctx), s.chunkSubject(info.NUID)))
	}
	info.Deleted, info.Size, info.Digest = false, uint64(size), jetstream.GetObjectDigestValue(digest)
	return s.replace(ctx, old, info)
}

func (s *objectStore) describe(key string, c Chunks) jetstream.ObjectInfo {
	meta := jetstream.ObjectMeta{Name: key, Opts: &jetstream.ObjectMetaOptions{ChunkSize: uint32(c.Size)}}
	return jetstream.ObjectInfo{ObjectMeta: meta, Bucket: s.at.Name, NUID: c.ID, Chunks: uint32(c.Count)}
}

// Copy moves no data: both keys name the same chunks. Removing one spares them,
// but storing over one does not.
func (s *objectStore) Copy(ctx context.Context, o Object, key, note string) error {
	old, err := s.info(ctx, key)
	if err != nil {
		return err
	}
	switch first, err := s.first(ctx, s.chunkSubject(o.Chunks.ID), 1); {
	case err != nil:
		return natsFailure(s.at.At(o.Key), err)
	case first == nil && o.Size > 0:
		return dag.Fatalf("%s is gone", s.at.At(o.Key))
	}
	info := s.describe(key, o.Chunks)
	info.Size, info.Digest = uint64(o.Size), o.Version
	if note != "" {
		info.Metadata = map[string]string{noteKey: note}
	}
	return s.replace(ctx, old, info)
}

func (s *objectStore) replace(ctx context.Context, old, info jetstream.ObjectInfo) error {
	if err := s.announce(ctx, info); err != nil || old.Size == 0 || old.NUID == info.NUID {
		return err
	}
	return s.purge(ctx, s.chunkSubject(old.NUID))
}

// announce describes an object. If a condition is not met, it does nothing.
func (s *objectStore) announce(ctx context.Context, info jetstream.ObjectInfo, conditions ...jetstream.PublishOpt) error {
	data, err := json.Marshal(info)
	if err == nil {
		header := nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}}
		_, err = s.bus.JS.PublishMsg(ctx, &nats.Msg{Subject: s.infoSubject(info.Name), Header: header, Data: data}, conditions...)
	}
	if bus.Conflict(err) {
		return nil
	}
	return natsFailure(s.at.At(info.Name), orDenied(s.bus, s.infoSubject(info.Name), err))
}

func (s *objectStore) purge(ctx context.Context, subject string, limits ...jetstream.StreamPurgeOpt) error {
	err := s.Purge(ctx, append(limits, jetstream.WithPurgeSubject(subject))...)
	return natsFailure(s.at, orDenied(s.bus, s.config.Name, err))
}

func (s *objectStore) Remove(ctx context.Context, objects ...Object) error {
	if len(objects) == 0 {
		return nil
	}
	keys := map[string]bool{}
	for _, o := range objects {
		keys[o.Key] = true
	}
	return s.drop(ctx, func(key string) bool { return keys[key] })
}

func (s *objectStore) Clear(ctx context.Context, prefix string) error {
	return s.drop(ctx, func(key string) bool { return strings.HasPrefix(key, prefix) })
}

// drop spares the chunks that a copy shares. It leaves no markers behind, so that
// a folder which is overwritten daily does not slow every listing.
func (s *objectStore) drop(ctx context.Context, doomed func(key string) bool) error {
	infos, shared, err := s.condemn(ctx, doomed)
	if err != nil {
		return err
	}
	return s.erase(ctx, infos, shared)
}

// erase removes a key's chunks before its description, as nothing would lead to
// them afterwards. For the same reason it spares a later description of the key.
func (s *objectStore) erase(ctx context.Context, infos map[string]description, shared map[string]bool) error {
	for key, info := range infos {
		if !shared[info.NUID] && (info.Size > 0 || info.Deleted) {
			if err := s.purge(ctx, s.chunkSubject(info.NUID)); err != nil {
				return err
			}
		}
		if err := s.purge(ctx, s.infoSubject(key), jetstream.WithPurgeSequence(info.seq+1)); err != nil {
			return err
		}
	}
	return nil
}

// condemn gives the doomed keys, and the chunks that others still need. A key that
// shares its chunks is marked as deleted before the deciding look, so that of two
// which are removed at once, at least one sees that the other is going.
func (s *objectStore) condemn(ctx context.Context, doomed func(key string) bool) (map[string]description, map[string]bool, error) {
	for {
		infos, err := s.infos(ctx)
		if err != nil {
			return nil, nil, err
		}
		shared := map[string]bool{}
		for key, info := range infos {
			if !doomed(key) {
				shared[info.NUID] = shared[info.NUID] || !info.Deleted
				delete(infos, key)
			}
		}
		settled := true
		for _, info := range infos {
			if shared[info.NUID] && !info.Deleted {
				info.Deleted, info.Size, settled = true, 0, false
				if err := s.announce(ctx, info.ObjectInfo, jetstream.WithExpectLastSequencePerSubject(info.seq)); err != nil {
					return nil, nil, err
				}
			}
		}
		if settled {
			return infos, shared, nil
		}
	}
}
