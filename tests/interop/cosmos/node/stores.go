package main

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	sdklog "cosmossdk.io/log"
	"cosmossdk.io/store/rootmulti"
	snapshottypes "cosmossdk.io/store/snapshots/types"
	"cosmossdk.io/store/wrapper"
	"github.com/cometbft/cometbft/config"
	"github.com/cometbft/cometbft/state"
	"github.com/cometbft/cometbft/store"
	dbm "github.com/cosmos/cosmos-db"
	protoio "github.com/cosmos/gogoproto/io"
	"github.com/cosmos/iavl"
)

// stateSync writes what a state sync does, with the same functions and no network.
func stateSync(from, to string) {
	check(os.CopyFS(filepath.Join(to, "config"), os.DirFS(filepath.Join(from, "config"))))
	check(os.Mkdir(filepath.Join(to, "data"), 0o755))
	for _, name := range []string{"settings.json", "data/priv_validator_state.json"} {
		check(os.WriteFile(filepath.Join(to, name), must(os.ReadFile(filepath.Join(from, name))), 0o600))
	}
	source, db := newApp(from, openAppDB(from), runOptions{}), openAppDB(to)
	height := source.LastBlockHeight()
	var snapshot bytes.Buffer
	check(source.CommitMultiStore().Snapshot(uint64(height), protoio.NewDelimitedWriter(&snapshot)))
	target := newApp(to, db, runOptions{}).CommitMultiStore()
	must(target.Restore(uint64(height), snapshottypes.CurrentFormat, protoio.NewDelimitedReader(&snapshot, 1<<26)))
	check(db.Close())

	open := func(home string) (state.Store, *store.BlockStore) {
		states := must(config.DefaultDBProvider(&config.DBContext{ID: "state", Config: nodeConfig(home)}))
		blocks := must(config.DefaultDBProvider(&config.DBContext{ID: "blockstore", Config: nodeConfig(home)}))
		return state.NewStore(states, state.StoreOptions{}), store.NewBlockStore(blocks)
	}
	oldStates, oldBlocks := open(from)
	states, blocks := open(to)
	synced := must(oldStates.Load())
	synced.LastHeightValidatorsChanged, synced.LastHeightConsensusParamsChanged = height+2, height+1
	check(states.Bootstrap(synced))
	check(states.SetOfflineStateSyncHeight(height))
	check(blocks.SaveSeenCommit(height, oldBlocks.LoadSeenCommit(height)))
	check(errors.Join(states.Close(), blocks.Close()))
}

// export reads the newest version of every store. With audit it also finds each leaf by its key,
// which only the inner nodes' keys allow.
func export(home string, audit bool) {
	db := openAppDB(home)
	began, version, nodes := time.Now(), rootmulti.GetLatestVersion(db), 0
	for _, name := range storeNames {
		prefixed := wrapper.NewDBWrapper(dbm.NewPrefixDB(db, []byte("s/k:"+name+"/")))
		tree := must(iavl.NewMutableTree(prefixed, 781_250, true, sdklog.NewNopLogger()).GetImmutable(version))
		exporter, exported := must(tree.Export()), int64(0)
		for {
			node, err := exporter.Next()
			if errors.Is(err, iavl.ErrorExportDone) {
				break
			}
			check(err)
			exported++
			if audit && node.Height == 0 {
				if _, value, err := tree.GetWithIndex(node.Key); err != nil || value == nil || !bytes.Equal(value, node.Value) {
					log.Fatalf("store %s: the tree does not lead to %x: %v", name, node.Key, err)
				}
			}
		}
		exporter.Close()
		// The exporter ends quietly at a lost node.
		if exported != max(2*tree.Size()-1, 0) {
			log.Fatalf("store %s: %d nodes for %d leaves", name, exported, tree.Size())
		}
		nodes += int(exported)
	}
	fmt.Printf("{\"nodes\": %d, \"seconds\": %f}\n", nodes, time.Since(began).Seconds())
	check(db.Close())
}
