package interop

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/ethereum/go-ethereum/core/rawdb"
)

func TestGethDumpsAreImported(t *testing.T) {
	want := figuresOf("geth-ethtest/headstate.json.gz")
	imports := func(t *testing.T, dump string) {
		got := newReknit(t).succeeds("state", "import", writeFile(t, "dump.json", []byte(dump)))
		equal(t, "the root", got.Root, want.Root)
		equal(t, "accounts, slots and codes", [3]int{got.Accounts, got.Slots, got.Codes}, [3]int{want.Accounts, want.Slots, want.Codes})
	}
	inBothSchemes(t, func(t *testing.T, scheme string) {
		g := ethtestGeth(t, scheme)
		for _, command := range [][]string{{"dump"}, {"dump", "--iterative=false"}, {"snapshot", "dump"}} {
			dump := g.run(command...).exits(0).stdout.String()
			t.Run(fmt.Sprint(command), func(t *testing.T) { imports(t, dump) })
		}
		var dump json.RawMessage
		check(g.start("--cache.preimages").call(&dump, "debug_dumpBlock", "latest"))
		imports(t, `{"jsonrpc":"2.0","id":1,"result":`+string(dump)+`}`)
	})
}

func TestGethDumpWithoutPreimagesIsRefused(t *testing.T) {
	t.Parallel()
	g := initGeth(t, rawdb.PathScheme, sharedState("geth-ethtest/genesis.json"))
	dump := g.run("dump", "--incompletes").exits(0).stdout.String()
	refusal := newReknit(t).run("state", "import", writeFile(t, "dump.json", []byte(dump))).exits(1)
	contains(t, refusal.stderr.String(), "preimages")
}
