package interop

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/core/rawdb"

	"reknit/interop/geth/fixture"
)

// A geth of the same chain has state and blocks in other forms.
func TestRocksBesuIsMendedFromGeth(t *testing.T) {
	for _, name := range []string{"large-bonsai", "large-forest"} {
		tr, lost := newRocksTrial(t, rocksNodes[name]()), entries{}
		for key := range tr.want {
			isNote := strings.HasPrefix(key, fixture.BesuVariable) || len(key) < 20
			if !isNote && key[len(key)-1]%4 == 0 && !strings.HasPrefix(key, fixture.BesuTransaction) {
				lost[key] = ""
			}
		}
		tr.node.library.edit(tr.database(), lost)
		must(tr.node.library.dump(tr.database()))
		equal(t, "the exit code with no source", tr.step("repair", "--yes"), 3)
		source, _ := largeGeth()
		equal(t, "the exit code", tr.step("repair", "--yes", "--from", (&geth{dir: source}).copy(t).dir), 0)
	}
}

func TestRocksBesuIsMendedFromAPeer(t *testing.T) {
	shared := filepath.Join(env("REKNIT_DATA"), "besu")
	inGethsWords := strings.NewReplacer(`"constantinopleFixBlock"`, `"petersburgBlock"`,
		`"chainID"`, `"ethash": {}, "blobSchedule": {"cancun": {"target": 3, "max": 6, "baseFeeUpdateFraction": 3338477}}, "chainId"`)
	genesis := inGethsWords.Replace(string(must(os.ReadFile(filepath.Join(shared, "genesis.json")))))
	peer := initGeth(t, rawdb.PathScheme, writeFile(t, "genesis.json", []byte(genesis)))
	peer.run("import", filepath.Join(shared, "chain.rlp")).exits(0)
	url := peer.start().enode.URLv4()
	for _, name := range []string{"bonsai-500", "forest-500"} {
		tr, lost := newRocksTrial(t, rocksNodes[name]()), entries{}
		for key := range tr.want {
			isOfState := key[0] == 1 && key[1] != 1 && len(key) > 20
			isOfBlock := strings.HasPrefix(key, fixture.BesuHeader) || strings.HasPrefix(key, fixture.BesuBody) || strings.HasPrefix(key, fixture.BesuReceipts)
			if strings.HasPrefix(key, fixture.BesuTrieLog) || (isOfState || isOfBlock) && key[len(key)-1]%4 == 0 {
				lost[key] = ""
			}
		}
		tr.node.library.edit(tr.database(), lost)
		// The compaction leaves no older versions.
		must(tr.node.library.dump(tr.database()))
		equal(t, "the exit code with no source", tr.step("repair", "--yes"), 3)
		if tr.step("repair", "--yes", "--peer", url) != 0 {
			t.Fatal(name, tr.advice)
		}
	}
}
