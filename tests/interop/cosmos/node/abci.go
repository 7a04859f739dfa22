package main

import (
	"context"

	abci "github.com/cometbft/cometbft/abci/types"
)

// adapter gives a baseapp CometBFT's signatures. The SDK's own is in its server package, which
// takes minutes to build. Snapshots and the mempool are not used.
type adapter struct {
	abci.BaseApplication
	app *app
}

func (a adapter) Info(_ context.Context, r *abci.RequestInfo) (*abci.ResponseInfo, error) {
	return a.app.Info(r)
}

func (a adapter) Query(ctx context.Context, r *abci.RequestQuery) (*abci.ResponseQuery, error) {
	return a.app.Query(ctx, r)
}

func (a adapter) InitChain(_ context.Context, r *abci.RequestInitChain) (*abci.ResponseInitChain, error) {
	return a.app.InitChain(r)
}

func (a adapter) PrepareProposal(_ context.Context, r *abci.RequestPrepareProposal) (*abci.ResponsePrepareProposal, error) {
	return a.app.PrepareProposal(r)
}

func (a adapter) ProcessProposal(_ context.Context, r *abci.RequestProcessProposal) (*abci.ResponseProcessProposal, error) {
	return a.app.ProcessProposal(r)
}

func (a adapter) FinalizeBlock(_ context.Context, r *abci.RequestFinalizeBlock) (*abci.ResponseFinalizeBlock, error) {
	return a.app.FinalizeBlock(r)
}

func (a adapter) ExtendVote(context.Context, *abci.RequestExtendVote) (*abci.ResponseExtendVote, error) {
	return &abci.ResponseExtendVote{VoteExtension: []byte("extension")}, nil
}

func (a adapter) Commit(context.Context, *abci.RequestCommit) (*abci.ResponseCommit, error) {
	return a.app.Commit()
}
