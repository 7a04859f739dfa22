package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cometbft/cometbft/config"
	cmtlog "github.com/cometbft/cometbft/libs/log"
	"github.com/cometbft/cometbft/node"
	"github.com/cometbft/cometbft/p2p"
	"github.com/cometbft/cometbft/privval"
	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	"github.com/cometbft/cometbft/proxy"
	"github.com/cometbft/cometbft/types"
	dbm "github.com/cosmos/cosmos-db"
)

type runOptions struct {
	until, wrongFrom, upgradeAt int64
	killAtWrite                 int
	compact                     bool
	rpc, p2p, peers             string
	// stop ends the process between two blocks, before anything is signed for the next.
	stop func()
}

func nodeConfig(home string) *config.Config {
	c := config.DefaultConfig().SetRoot(home)
	c.DBBackend = readSettings(home).Engine
	c.RPC.ListenAddress = ""
	c.P2P.PexReactor, c.P2P.AllowDuplicateIP, c.P2P.AddrBookStrict = false, true, false
	c.P2P.FlushThrottleTimeout = 5 * time.Millisecond
	c.Consensus.PeerGossipSleepDuration = 10 * time.Millisecond
	c.Consensus.TimeoutCommit = 0
	c.Consensus.TimeoutPropose = time.Second
	c.Consensus.TimeoutPrevote, c.Consensus.TimeoutPrecommit = 200*time.Millisecond, 200*time.Millisecond
	return c
}

// appConfig says how the app prunes, as the SDK's own app.toml would.
func appConfig(s settings) []byte {
	if s.Keep == 0 {
		return []byte("pruning = \"nothing\"\n")
	}
	return fmt.Appendf(nil, "pruning = \"custom\"\npruning-keep-recent = \"%d\"\npruning-interval = \"10\"\n", s.Keep)
}

func initChain(homes []string, s settings, extensions int64) {
	genesis := types.GenesisDoc{ChainID: chainID, GenesisTime: time.Now(), ConsensusParams: types.DefaultConsensusParams()}
	genesis.ConsensusParams.ABCI.VoteExtensionsEnableHeight = extensions
	// Blocks are pruned no sooner than evidence expires.
	genesis.ConsensusParams.Evidence.MaxAgeNumBlocks = 10
	genesis.ConsensusParams.Evidence.MaxAgeDuration = time.Millisecond
	for _, home := range homes {
		config.EnsureRoot(home)
		check(os.WriteFile(filepath.Join(home, "settings.json"), must(json.Marshal(s)), 0o644))
		c := nodeConfig(home)
		config.WriteConfigFile(filepath.Join(home, "config/config.toml"), c)
		check(os.WriteFile(filepath.Join(home, "config/app.toml"), appConfig(s), 0o644))
		signer := privval.LoadOrGenFilePV(c.PrivValidatorKeyFile(), c.PrivValidatorStateFile())
		genesis.Validators = append(genesis.Validators, types.GenesisValidator{PubKey: signer.Key.PubKey, Power: 100_000})
		fmt.Println(must(p2p.LoadOrGenNodeKey(c.NodeKeyFile())).ID())
	}
	for _, home := range homes {
		check(genesis.SaveAs(nodeConfig(home).GenesisFile()))
	}
}

func run(home string, options runOptions) {
	c := nodeConfig(home)
	c.P2P.ListenAddress, c.P2P.PersistentPeers = "tcp://"+options.p2p, options.peers
	if options.rpc != "" {
		c.RPC.ListenAddress = "tcp://" + options.rpc
	}
	if options.peers != "" {
		// Slow enough that all four take part in most blocks.
		c.Consensus.TimeoutCommit = 150 * time.Millisecond
	}
	db := openAppDB(home)
	if level, ok := db.(*dbm.GoLevelDB); ok && options.compact {
		check(level.ForceCompact(nil, nil))
	} else if options.compact {
		check(db.(*dbm.PebbleDB).DB().Compact([]byte{0}, []byte{255}, false))
	}
	if options.killAtWrite > 0 {
		db = &doomedDB{DB: db, limit: int64(options.killAtWrite)}
	}
	options.stop = func() { os.Exit(0) }
	a := newApp(home, db, options)
	signer := witness{privval.LoadOrGenFilePV(c.PrivValidatorKeyFile(), c.PrivValidatorStateFile())}
	logger := cmtlog.NewFilter(cmtlog.NewTMLogger(os.Stderr), cmtlog.AllowError())
	n := must(node.NewNode(c, signer, must(p2p.LoadOrGenNodeKey(c.NodeKeyFile())),
		proxy.NewLocalClientCreator(adapter{app: a}), node.DefaultGenesisDocProviderFunc(c),
		config.DefaultDBProvider, node.DefaultMetricsProvider(c.Instrumentation), logger))
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	check(n.Start())
	fmt.Println("started")
	<-signals
	check(n.Stop())
	n.Wait()
	check(db.Close())
}

// witness prints every vote that consensus asks the validator to sign, even one that it refuses.
type witness struct{ *privval.FilePV }

func (w witness) SignVote(chain string, vote *cmtproto.Vote) error {
	err := w.FilePV.SignVote(chain, vote)
	fmt.Printf("vote %d %d/%d 0x%X %t\n", vote.Height, vote.Round, vote.Type, vote.BlockID.Hash, err == nil)
	return err
}

// doomedDB kills the process in the middle of a commit, where a timed kill seldom lands.
type doomedDB struct {
	dbm.DB
	limit   int64
	written atomic.Int64
}

type doomedBatch struct {
	dbm.Batch
	db *doomedDB
}

func (d *doomedDB) NewBatch() dbm.Batch { return doomedBatch{d.DB.NewBatch(), d} }

func (d *doomedDB) NewBatchWithSize(size int) dbm.Batch {
	return doomedBatch{d.DB.NewBatchWithSize(size), d}
}

func (b doomedBatch) Write() error { return b.db.count(b.Batch.Write()) }

func (b doomedBatch) WriteSync() error { return b.db.count(b.Batch.WriteSync()) }

func (d *doomedDB) count(err error) error {
	if d.written.Add(1) >= d.limit {
		check(syscall.Kill(os.Getpid(), syscall.SIGKILL))
	}
	return err
}
