package engine

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"flag"
	"io"
	"math/rand"
	"strconv"
	"testing"

	"github.com/ethereum/go-ethereum/ethdb"
)

var seed = flag.Int64("seed", 1, "decides the writes, the reads and the damage")

type operationKind int

const (
	put operationKind = iota
	remove
	removeRange
)

type operation struct {
	kind operationKind
	key  []byte
	// The end of the range, for removeRange.
	value []byte
}

type writer interface {
	write(batch []operation) error
	io.Closer
}

type gethWriter struct{ ethdb.KeyValueStore }

func (w gethWriter) write(operations []operation) (err error) {
	batch := w.NewBatch()
	for _, op := range operations {
		switch op.kind {
		case put:
			err = errors.Join(err, batch.Put(op.key, op.value))
		case remove:
			err = errors.Join(err, batch.Delete(op.key))
		case removeRange:
			err = errors.Join(err, batch.DeleteRange(op.key, op.value))
		}
	}
	err = errors.Join(err, batch.Write())
	// In Pebble this logs a record that holds no write.
	if len(operations)%32 == 0 {
		err = errors.Join(err, w.SyncKeyValue())
	}
	return err
}

// pebbleBatch is a batch of either version of the library.
type pebbleBatch[Options any] interface {
	Set(key, value []byte, options Options) error
	Delete(key []byte, options Options) error
	DeleteRange(start, end []byte, options Options) error
	Commit(options Options) error
}

type pebbleWriter[Options any, Batch pebbleBatch[Options]] struct {
	db       io.Closer
	newBatch func() Batch
	noSync   Options
}

func (w pebbleWriter[Options, Batch]) write(operations []operation) (err error) {
	batch := w.newBatch()
	for _, op := range operations {
		switch op.kind {
		case put:
			err = errors.Join(err, batch.Set(op.key, op.value, w.noSync))
		case remove:
			err = errors.Join(err, batch.Delete(op.key, w.noSync))
		case removeRange:
			err = errors.Join(err, batch.DeleteRange(op.key, op.value, w.noSync))
		}
	}
	return errors.Join(err, batch.Commit(w.noSync))
}

func (w pebbleWriter[Options, Batch]) Close() error { return w.db.Close() }

// workload draws from a fixed set of keys, so that writes overwrite and delete each other.
type workload struct {
	*rand.Rand
	keys int
}

func newWorkload(keys int, salt int64) workload {
	return workload{rand.New(rand.NewSource(*seed<<16 + salt)), keys}
}

// keyOf is shaped like one of geth's keys. Short paths are prefixes of longer ones.
func keyOf(id int) []byte {
	hash := sha256.Sum256([]byte(strconv.Itoa(id)))
	path := make([]byte, hash[31]%8)
	for i := range path {
		path[i] = hash[i] % 16
	}
	owner := sha256.Sum256([]byte{hash[30] % 16})
	switch id % 5 {
	case 0:
		return append([]byte("A"), path...)
	case 1:
		return bytes.Join([][]byte{[]byte("O"), owner[:], path}, nil)
	case 2:
		return append([]byte("a"), hash[:]...)
	case 3:
		return bytes.Join([][]byte{[]byte("o"), owner[:], hash[:]}, nil)
	default:
		return hash[:]
	}
}

func (w workload) key() []byte { return keyOf(w.Intn(w.keys)) }

// value is random or repetitive, so that some blocks are compressed and some are not.
func (w workload) value(key []byte, length int) []byte {
	value := make([]byte, length)
	if key[0] < 'a' {
		w.Read(value)
	} else {
		w.Read(value[:length/8])
	}
	return value
}

// narrowRange covers about a sixteenth of the keys with one first byte, or far fewer.
func (w workload) narrowRange() operation {
	start := w.key()
	for len(start) < 4 {
		start = w.key()
	}
	end := bytes.Clone(start[:min(len(start), []int{3, 3, 3, 34, 35}[w.Intn(5)])])
	end[len(end)-1] |= 3
	return operation{removeRange, start, append(end, 0xff, 0xff)}
}

func (w workload) batch(length int) []operation {
	batch := make([]operation, length)
	for i := range batch {
		key := w.key()
		switch draw := w.Intn(1000); {
		case draw < 3:
			batch[i] = w.narrowRange()
		case draw < 150:
			batch[i] = operation{remove, key, nil}
		default:
			batch[i] = operation{put, key, w.value(key, w.Intn(200))}
		}
	}
	return batch
}

// batches holds about `operations` in all.
func (w workload) batches(operations int) (batches [][]operation) {
	for operations > 0 {
		batch := w.batch(1 + w.Intn(100))
		batches = append(batches, batch)
		operations -= len(batch)
	}
	return batches
}

// session opens a database, writes and closes it. No engine flushes its log when it closes.
func session(t *testing.T, open func(string) (writer, error), dir string, batches ...[]operation) {
	t.Helper()
	db, err := open(dir)
	check(t, err)
	for _, batch := range batches {
		check(t, db.write(batch))
	}
	check(t, db.Close())
}
