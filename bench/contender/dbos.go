package main

import (
	"context"
	"database/sql"
	"log/slog"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	_ "github.com/dbos-inc/dbos-transact-golang/dbos/driver/sqlite"

	"github.com/dizgin/dizgin/bench/lab"
	"github.com/dizgin/dizgin/internal/db"
)

func startDBOS(job lab.Job, sqliteConnections int) (runOnce, error) {
	config := dbos.Config{AppName: "bench", Logger: slog.New(slog.DiscardHandler)}
	if db.IsPostgres(job.Database) {
		config.DatabaseURL = job.Database
	} else {
		// DBOS's own settings, but for FULL in place of NORMAL.
		handle, err := sql.Open("sqlite", "file:"+job.Database+
			"?_txlock=immediate&_pragma=busy_timeout(5000)&_pragma=foreign_keys(ON)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)")
		if err != nil {
			return nil, err
		}
		handle.SetMaxOpenConns(sqliteConnections)
		handle.SetMaxIdleConns(sqliteConnections)
		config.SQLiteSystemDB = handle
	}
	ctx, err := dbos.NewContext(context.Background(), config)
	if err != nil {
		return nil, err
	}
	workflow := func(ctx dbos.Context, _ string) (result string, err error) {
		for n := 1; n <= job.Steps && err == nil; n++ {
			result, err = dbos.RunAsStep(ctx, func(ctx context.Context) (string, error) { return step(ctx, job, n) })
		}
		return result, err
	}
	dbos.RegisterWorkflow(ctx, workflow)
	return func() (string, error) {
		handle, err := dbos.RunWorkflow(ctx, workflow, "")
		if err != nil {
			return "", err
		}
		return handle.GetResult()
	}, dbos.Launch(ctx)
}
