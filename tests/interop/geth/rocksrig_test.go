package interop

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"reknit/interop/geth/fixture"
)

// rocksLibrary is a release of rocksdbjni with one client's options.
type rocksLibrary struct{ version, profile string }

var (
	besuLibrary       = rocksLibrary{"10.6.2", "besu"}
	olderBesuLibrary  = rocksLibrary{"9.7.3", "besu"}
	fukuiiLibrary     = rocksLibrary{"10.10.1.1", "fukuii"}
	nethermindLibrary = rocksLibrary{"11.8.1", "nethermind"}
)

// cell is a column family and a key, as one key of `entries`.
func cell(family string, key []byte) string {
	return string([]byte{byte(len(family))}) + family + string(key)
}

// rocksServer is a running Rocks.java. It ends with its input, and so with the tests.
type rocksServer struct {
	commands io.Writer
	answers  *bufio.Reader
}

var idleServers = struct {
	sync.Mutex
	byVersion map[string][]rocksServer
}{byVersion: map[string][]rocksServer{}}

func (l rocksLibrary) takeServer() rocksServer {
	idleServers.Lock()
	defer idleServers.Unlock()
	if idle := idleServers.byVersion[l.version]; len(idle) > 0 {
		idleServers.byVersion[l.version] = idle[:len(idle)-1]
		return last(idle)
	}
	java := exec.Command(env("ROCKS_BIN"), l.version)
	java.Stderr = os.Stderr
	server := rocksServer{must(java.StdinPipe()), bufio.NewReader(must(java.StdoutPipe()))}
	check(java.Start())
	return server
}

func (l rocksLibrary) run(command, database, file string) error {
	server := l.takeServer()
	must(fmt.Fprintf(server.commands, "%s\t%s\t%s\t%s\n", command, l.profile, database, file))
	answer, err := server.answers.ReadString('\n')
	if err != nil {
		return fmt.Errorf("RocksDB has crashed: %w", err)
	}
	idleServers.Lock()
	defer idleServers.Unlock()
	idleServers.byVersion[l.version] = append(idleServers.byVersion[l.version], server)
	if answer != "ok\n" {
		return errors.New(strings.TrimSpace(answer))
	}
	return nil
}

func (l rocksLibrary) apply(database string, stream []byte) {
	check(os.MkdirAll(database, 0o755))
	file := must(os.CreateTemp("", "entries"))
	defer os.Remove(file.Name())
	must(file.Write(stream))
	check(file.Close())
	check(l.run("load", database, file.Name()))
}

// edit takes an empty value for a deletion.
func (l rocksLibrary) edit(database string, changes entries) {
	var stream bytes.Buffer
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		fixture.WriteEntry(&stream, key, changes[key])
	}
	l.apply(database, stream.Bytes())
}

// create writes a database with a past: two levels of tables, and a log that has only keys for which
// isLate holds. Below the newest values lie older ones, and keys that were deleted since.
func (l rocksLibrary) create(database string, contents entries, isLate func(key string) bool) {
	var old, recent, late bytes.Buffer
	random := rand.New(rand.NewPCG(1, 1))
	for _, key := range slices.Sorted(maps.Keys(contents)) {
		value, lot := contents[key], random.IntN(100)
		switch {
		case value == "":
		case lot < 5 && isLate(key):
			fixture.WriteEntry(&late, key, value)
		case lot < 10:
			fixture.WriteEntry(&old, key, "older"+value)
			fixture.WriteEntry(&recent, key, value)
		case lot < 12:
			if len(key) > 30 {
				deleted := key[:len(key)-4] + "gone"
				fixture.WriteEntry(&old, deleted, value)
				fixture.WriteEntry(&recent, deleted, "")
			}
			fallthrough
		case lot < 30:
			fixture.WriteEntry(&recent, key, value)
		default:
			fixture.WriteEntry(&old, key, value)
		}
	}
	fixture.WriteEntry(&old, "", "compact")
	fixture.WriteEntry(&recent, "", "flush")
	l.apply(database, slices.Concat(old.Bytes(), recent.Bytes(), late.Bytes()))
}

// dump has RocksDB verify and compact the database, and gives every entry.
func (l rocksLibrary) dump(database string) (entries, error) {
	folder := must(os.MkdirTemp("", "dump"))
	defer os.RemoveAll(folder)
	file := filepath.Join(folder, "entries")
	if err := l.run("dump", database, file); err != nil {
		return nil, err
	}
	all, rest := entries{}, string(must(os.ReadFile(file)))
	next := func() (field string) {
		end := 4 + binary.BigEndian.Uint32([]byte(rest[:4]))
		field, rest = rest[4:end], rest[end:]
		return field
	}
	for len(rest) > 0 {
		key := next()
		all[key] = next()
	}
	return all, nil
}

// dumpCopy leaves the database as it is.
func (l rocksLibrary) dumpCopy(database string) (entries, error) {
	twin := must(os.MkdirTemp("", "twin"))
	defer os.RemoveAll(twin)
	check(os.CopyFS(twin, os.DirFS(database)))
	return l.dump(twin)
}

// under gives the entries whose keys begin with a prefix.
func (all entries) under(prefix string) entries {
	found := entries{}
	for key, value := range all {
		if strings.HasPrefix(key, prefix) {
			found[key] = value
		}
	}
	return found
}

// sameAs names the first key for which isJudged holds, and whose value is not the wanted one.
func (all entries) sameAs(want entries, isJudged func(key string) bool) error {
	for _, key := range differences(all, want) {
		if isJudged(key) {
			return fmt.Errorf("the key %x has %.40x, not %.40x", key, all[key], want[key])
		}
	}
	return nil
}
