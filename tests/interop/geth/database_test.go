package interop

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/ethdb"
	"github.com/ethereum/go-ethereum/ethdb/pebble"
	"github.com/ethereum/go-ethereum/rlp"
	"github.com/ethereum/go-ethereum/trie"
	"github.com/ethereum/go-ethereum/triedb/database"
)

// node is a hashed trie node and its place. The account trie's owner is zero.
type node struct {
	owner, hash common.Hash
	path        string
}

// nodeReader lets go-ethereum's trie code read nodes from anywhere.
type nodeReader func(owner common.Hash, path []byte, hash common.Hash) []byte

func (read nodeReader) NodeReader(common.Hash) (database.NodeReader, error) { return read, nil }

func (read nodeReader) Node(owner common.Hash, path []byte, hash common.Hash) ([]byte, error) {
	blob := read(owner, path, hash)
	if crypto.Keccak256Hash(blob) != hash {
		return nil, errors.New("missing or altered")
	}
	return blob, nil
}

// walk runs go-ethereum's iterator over a whole state, and panics at a hole.
func (read nodeReader) walk(root common.Hash) (nodes []node, codes map[common.Hash]bool) {
	codes = map[common.Hash]bool{}
	for tries := []*trie.ID{trie.StateTrieID(root)}; len(tries) > 0; tries = tries[1:] {
		owner := tries[0].Owner
		it := must(must(trie.New(tries[0], read)).NodeIterator(nil))
		for it.Next(true) {
			if it.Hash() != (common.Hash{}) {
				nodes = append(nodes, node{owner: owner, hash: it.Hash(), path: string(it.Path())})
			}
			if it.Leaf() && owner == (common.Hash{}) {
				var account types.StateAccount
				check(rlp.DecodeBytes(it.LeafBlob(), &account))
				codes[common.BytesToHash(account.CodeHash)] = true
				tries = append(tries, trie.StorageTrieID(root, common.BytesToHash(it.LeafKey()), account.Root))
			}
		}
		check(it.Error())
	}
	delete(codes, types.EmptyCodeHash)
	return nodes, codes
}

// entries are raw keys and values of a geth database.
type entries map[string]string

// vandal damages a stopped geth's database, and remembers what was there.
type vandal struct {
	db     ethdb.KeyValueStore
	scheme string
	nodes  []node
	lost   entries
}

// newVandal knows every node of the state on disk, which in the hash scheme is the head's.
func newVandal(db ethdb.KeyValueStore, scheme string, headRoot common.Hash) *vandal {
	root := headRoot
	if scheme == rawdb.PathScheme {
		root = crypto.Keccak256Hash(rawdb.ReadAccountTrieNode(db, nil))
	}
	nodes, _ := nodeReader(func(owner common.Hash, path []byte, hash common.Hash) []byte {
		return rawdb.ReadTrieNode(db, owner, path, hash, scheme)
	}).walk(root)
	return &vandal{db: db, scheme: scheme, nodes: nodes, lost: entries{}}
}

// damage runs `harm` on the state that is on disk, and gives the entries that it lost.
func (g *geth) damage(headRoot string, harm func(*vandal)) entries {
	db := must(pebble.New(filepath.Join(g.dir, "geth", "chaindata"), 16, 16, "", false))
	defer db.Close()
	v := newVandal(db, g.scheme, common.HexToHash(headRoot))
	harm(v)
	check(db.SyncKeyValue())
	return v.lost
}

// keyRecorder learns a key from go-ethereum's own accessors.
type keyRecorder struct{ key []byte }

func (r *keyRecorder) Put(key, _ []byte) error { r.key = key; return nil }
func (r *keyRecorder) Delete([]byte) error     { return nil }

func (v *vandal) key(n node) []byte {
	var recorder keyRecorder
	rawdb.WriteTrieNode(&recorder, n.owner, []byte(n.path), n.hash, nil, v.scheme)
	return recorder.key
}

func (v *vandal) take(key []byte) []byte {
	if _, isLost := v.lost[string(key)]; !isLost {
		v.lost[string(key)] = string(must(v.db.Get(key)))
	}
	check(v.db.Delete(key))
	return []byte(v.lost[string(key)])
}

func (v *vandal) drop(n node) {
	v.take(v.key(n))
}

// alter flips a bit of a value or of a child's hash, so that the node still decodes.
func (v *vandal) alter(n node) {
	blob := v.take(v.key(n))
	blob[len(blob)-1-len(blob)/100*9] ^= 1
	check(v.db.Put(v.key(n), blob))
}

func (v *vandal) dropCode(code []byte) {
	var recorder keyRecorder
	rawdb.WriteCode(&recorder, crypto.Keccak256Hash(code), nil)
	v.take(recorder.key)
}

func nibblesOf(key common.Hash) (nibbles []byte) {
	for _, pair := range key {
		nibbles = append(nibbles, pair>>4, pair&15)
	}
	return nibbles
}

// towards gives the nodes on the way to a key, from the root of its trie to its leaf.
func (v *vandal) towards(owner, key common.Hash) (way []node) {
	for _, n := range v.nodes {
		if n.owner == owner && bytes.HasPrefix(nibblesOf(key), []byte(n.path)) {
			way = append(way, n)
		}
	}
	return way
}

func hashOf(account common.Address) common.Hash {
	return crypto.Keccak256Hash(account[:])
}

func (v *vandal) towardsAccount(account common.Address) []node {
	return v.towards(common.Hash{}, hashOf(account))
}

func (v *vandal) towardsSlot(account common.Address, slot int) []node {
	return v.towards(hashOf(account), crypto.Keccak256Hash(word(slot).Bytes()))
}

func last[T any](list []T) T {
	return list[len(list)-1]
}

// readPatch gives the entries that a file for `geth db import` puts.
func readPatch(path string) entries {
	var file io.Reader = bytes.NewReader(must(os.ReadFile(path)))
	if strings.HasSuffix(path, ".gz") {
		file = must(gzip.NewReader(file))
	}
	stream, patch := rlp.NewStream(file, 0), entries{}
	must(stream.Raw())
	for {
		operation, err := stream.Uint64()
		if err == io.EOF {
			return patch
		}
		key, value := must(stream.Bytes()), must(stream.Bytes())
		if _, isRepeated := patch[string(key)]; must(operation, err) != 0 || isRepeated {
			panic("the patch deletes or repeats a key")
		}
		patch[string(key)] = string(value)
	}
}
