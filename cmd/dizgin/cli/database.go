package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/dizgin/dizgin/cmd/dizgin/cli/client"
	"github.com/dizgin/dizgin/internal/db"
)

const restoring = "To restore on SQLite: stop the server, move the database and its -wal and -shm files aside, and copy the backup\n" +
	"to the database's name. On PostgreSQL: `dizgin move --from BACKUP postgres://...` into an empty database."

func backupCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use: "backup [FILE]", Short: "Copy the database to a file, while the server runs", Args: cobra.MaximumNArgs(1),
		Long: "Write one consistent moment of the database to a new SQLite file, by default dizgin-DATE-TIME.db. It comes from\n" +
			"the server at DIZGIN_URL, unless that is not set or --config is given.\n\n" + restoring,
		RunE: func(cmd *cobra.Command, args []string) error {
			path := append(args, time.Now().UTC().Format("dizgin-20060102-150405.db"))[0]
			if err := backUp(cmd.Context(), a, path); err != nil {
				return err
			}
			file, err := os.Stat(path)
			if err != nil {
				return err
			}
			a.sayf("%s", restoring)
			return a.printf(map[string]any{"file": path, "bytes": file.Size()}, "Backed up to %s (%s).", path, humanize.IBytes(uint64(file.Size())))
		},
	}
}

func backUp(ctx context.Context, a *app, path string) error {
	if a.getenv(client.URLVariable) != "" && a.configPath == "" {
		return downloadBackup(ctx, a, path)
	}
	c, err := a.loadConfig()
	if err != nil {
		return err
	}
	if err := requireDatabase(c.Database); err != nil {
		return err
	}
	return db.BackUp(ctx, c.Database, path)
}

// downloadBackup gives the file its name only once it is whole.
func downloadBackup(ctx context.Context, a *app, path string) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists, and a backup never replaces a file. Choose another name.", path)
	}
	api, err := a.connect(ctx, reading)
	if err != nil {
		return err
	}
	partial, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	if err := errors.Join(api.Get(ctx, "/backup", nil, partial), partial.Sync(), partial.Close()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), path)
}

func moveCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "move POSTGRES_URL", Short: "Move a SQLite installation to PostgreSQL", Args: cobra.ExactArgs(1),
		Long: "Copy everything, waiting runs included, into an empty PostgreSQL database, in one transaction. Stop the server\n" +
			"first. The SQLite file keeps its data, and counts as a backup. Give the password in PGPASSWORD, to keep it out of the shell's history.",
		Example: "  dizgin move postgres://dizgin@db.internal/dizgin",
	}
	from := cmd.Flags().String("from", "", "the SQLite `file`, such as a backup (default: the config's database)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *from == "" {
			c, err := a.loadConfig()
			if err != nil {
				return err
			}
			*from = c.Database
		}
		rows, err := move(cmd.Context(), *from, args[0])
		if err != nil {
			return err
		}
		a.sayf("Now set `database:` in the config to that URL (or name a variable in `database_env:`), and start the server.")
		return a.printf(map[string]int64{"rows": rows}, "Copied %s to PostgreSQL.", count(int(rows), "row"))
	}
	return cmd
}

func move(ctx context.Context, file, target string) (rows int64, err error) {
	switch _, missing := os.Stat(file); {
	case !db.IsPostgres(target):
		return 0, errors.New("The target must be a postgres:// URL. For a copy in a file, use `dizgin backup`.")
	case db.IsPostgres(file):
		return 0, errors.New("The config's database is PostgreSQL already. Name the SQLite file with --from.")
	case missing != nil:
		return 0, fmt.Errorf("There is no database to move: %w. Name the SQLite file with --from.", missing)
	}
	if rows, err = db.Move(ctx, file, target); errors.Is(err, db.ErrInUse) {
		return 0, fmt.Errorf("Another Dizgin process holds %s. Stop it first, so that no run goes on in both databases.", file)
	}
	return rows, err
}

func restoredCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use: "restored", Short: "Say that the database was restored from a snapshot, so that no write is repeated", Args: cobra.NoArgs,
		Long: "Run this before you serve a database that was restored from a disk snapshot, a copied file or PostgreSQL's\n" +
			"point-in-time recovery. Each write of its unfinished runs is then checked first. A file from `dizgin backup`\n" +
			"and a dump from pg_dump are recognised without it.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.loadConfig()
			if err != nil {
				return err
			}
			if err := requireDatabase(c.Database); err != nil {
				return err
			}
			d, err := db.Open(cmd.Context(), c.Database)
			if err != nil {
				return err
			}
			defer d.Close()
			if err := d.MarkRestored(cmd.Context()); err != nil {
				return err
			}
			return a.printf(map[string]bool{"restored": true}, "From the next start, each write of an unfinished run is checked before it is sent.")
		},
	}
}
