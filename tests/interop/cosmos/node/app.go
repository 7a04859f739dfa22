package main

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"

	"cosmossdk.io/log"
	pruning "cosmossdk.io/store/pruning/types"
	storetypes "cosmossdk.io/store/types"
	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/crypto/ed25519"
	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	dbm "github.com/cosmos/cosmos-db"
	"github.com/cosmos/cosmos-sdk/baseapp"
	sdk "github.com/cosmos/cosmos-sdk/types"
)

const chainID = "reknit-1"

// bank and acc change in every block, gov in some, params only at genesis, and void stays empty.
var storeNames = []string{"acc", "bank", "gov", "params", "upgrade", "void"}

// app's writes depend on the height and on what it reads, and on nothing else. So all sound nodes
// reach the same app hashes, and a node that reads wrongly does not.
type app struct {
	*baseapp.BaseApp
	settings
	options runOptions
	keys    map[string]*storetypes.KVStoreKey
}

func openAppDB(home string) dbm.DB {
	return must(dbm.NewDB("application", dbm.BackendType(readSettings(home).Engine), filepath.Join(home, "data")))
}

func newApp(home string, db dbm.DB, options runOptions) *app {
	a := &app{settings: readSettings(home), options: options, keys: storetypes.NewKVStoreKeys(storeNames...)}
	kept := pruning.NewPruningOptions(pruning.PruningNothing)
	if a.Keep > 0 {
		kept = pruning.NewCustomPruningOptions(a.Keep, 10)
	}
	decode := func([]byte) (sdk.Tx, error) { return nil, fmt.Errorf("transactions are applied before the block") }
	a.BaseApp = baseapp.NewBaseApp("judge", log.NewNopLogger(), db, decode, baseapp.SetChainID(chainID),
		baseapp.SetPruning(kept), baseapp.SetMinRetainBlocks(2*a.Keep), baseapp.SetIAVLDisableFastNode(false))
	a.MountKVStores(a.keys)
	a.SetParamStore(paramStore{a.keys["params"]})
	a.SetInitChainer(a.genesis)
	a.SetPrepareProposal(a.propose)
	a.SetProcessProposal(baseapp.NoOpProcessProposal())
	a.SetPreBlocker(a.execute)
	a.SetEndBlocker(a.updateValidators)
	check(a.LoadLatestVersion())
	return a
}

func key(number int) []byte {
	digest := sha256.Sum256(binary.BigEndian.AppendUint64(nil, uint64(number)))
	return digest[:20]
}

func (a *app) keyCount() int {
	if a.Small {
		return 60
	}
	return 1200
}

func (a *app) genesis(ctx sdk.Context, request *abci.RequestInitChain) (*abci.ResponseInitChain, error) {
	for number := range a.keyCount() {
		ctx.KVStore(a.keys["bank"]).Set(key(number), key(-number))
		if number%8 == 0 {
			ctx.KVStore(a.keys["acc"]).Set(key(number), key(-number))
		}
	}
	return &abci.ResponseInitChain{Validators: request.Validators}, nil
}

// propose leaves every third block empty, and makes a few of several parts.
func (a *app) propose(_ sdk.Context, request *abci.RequestPrepareProposal) (*abci.ResponsePrepareProposal, error) {
	if a.options.until > 0 && request.Height > a.options.until {
		a.options.stop()
	}
	random := rand.NewChaCha8(sha256.Sum256(key(int(request.Height))))
	var txs [][]byte
	for range request.Height % 3 {
		tx := make([]byte, 100)
		if request.Height%41 == 0 && !a.Small {
			tx = make([]byte, 70_000)
		}
		random.Read(tx)
		txs = append(txs, tx)
	}
	return &abci.ResponsePrepareProposal{Txs: txs}, nil
}

func (a *app) execute(ctx sdk.Context, request *abci.RequestFinalizeBlock) (*sdk.ResponsePreBlock, error) {
	height := request.Height
	random, seen := rand.New(rand.NewPCG(uint64(height), 0)), sha256.New()
	for _, tx := range request.Txs {
		seen.Write(tx)
	}
	if a.options.wrongFrom > 0 && height >= a.options.wrongFrom {
		seen.Write([]byte("wrong"))
	}
	if height%20 == 0 && a.Grow == 0 {
		for _, name := range []string{"acc", "bank", "gov", "void"} {
			entries := ctx.KVStore(a.keys[name]).Iterator(nil, nil)
			for ; entries.Valid(); entries.Next() {
				seen.Write(entries.Key())
				seen.Write(entries.Value())
			}
			entries.Close()
		}
	}
	change := func(name string, count, among int) {
		store := ctx.KVStore(a.keys[name])
		for range count {
			k := key(random.IntN(among))
			seen.Write(store.Get(k))
			if random.IntN(5) == 0 {
				store.Delete(k)
			} else {
				store.Set(k, seen.Sum(nil)[:random.IntN(33)])
			}
		}
	}
	change("bank", a.keyCount()/100+1, a.keyCount()*5/4)
	change("acc", 2, a.keyCount()/6)
	if height%9 == 0 {
		change("gov", 2, 12)
	}
	if height == a.options.upgradeAt {
		ctx.KVStore(a.keys["upgrade"]).Set(binary.BigEndian.AppendUint64([]byte{1}, uint64(height)), []byte{1})
	}
	a.grow(ctx, random)
	return &sdk.ResponsePreBlock{}, nil
}

// grow appends entries under 256 prefixes, and rewrites one older entry at random for every 20.
func (a *app) grow(ctx sdk.Context, random *rand.Rand) {
	store, before := ctx.KVStore(a.keys["bank"]), int(ctx.BlockHeight()-1)*a.Grow
	set := func(number int) {
		k := binary.BigEndian.AppendUint64(key(number%256), uint64(number))
		store.Set(k, key(random.Int()))
	}
	for number := before; number < before+a.Grow; number++ {
		set(number)
		if number%20 == 0 {
			set(random.IntN(number + 1))
		}
	}
}

// updateValidators adds, changes and removes validators that never vote.
func (a *app) updateValidators(ctx sdk.Context) (sdk.EndBlock, error) {
	height := ctx.BlockHeight()
	update := func(number, power int64) abci.ValidatorUpdate {
		return abci.Ed25519ValidatorUpdate(ed25519.GenPrivKeyFromSecret(key(int(number))).PubKey().Bytes(), power)
	}
	switch height % 24 {
	case 5:
		return sdk.EndBlock{ValidatorUpdates: []abci.ValidatorUpdate{update(1, 3), update(2, 1+height%5)}}, nil
	case 17:
		return sdk.EndBlock{ValidatorUpdates: []abci.ValidatorUpdate{update(1, 0), update(2, 7)}}, nil
	}
	return sdk.EndBlock{}, nil
}

func (a *app) Commit() (*abci.ResponseCommit, error) {
	response, err := a.BaseApp.Commit()
	fmt.Fprintf(os.Stdout, "commit %d %X\n", a.LastBlockHeight(), a.LastCommitID().Hash)
	return response, err
}

type paramStore struct{ key storetypes.StoreKey }

func (p paramStore) Get(ctx context.Context) (params cmtproto.ConsensusParams, err error) {
	err = params.Unmarshal(sdk.UnwrapSDKContext(ctx).KVStore(p.key).Get([]byte("params")))
	return params, err
}

func (p paramStore) Has(ctx context.Context) (bool, error) {
	return sdk.UnwrapSDKContext(ctx).KVStore(p.key).Has([]byte("params")), nil
}

func (p paramStore) Set(ctx context.Context, params cmtproto.ConsensusParams) error {
	sdk.UnwrapSDKContext(ctx).KVStore(p.key).Set([]byte("params"), must(params.Marshal()))
	return nil
}
