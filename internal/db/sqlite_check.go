package db

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	// smallestPage is the least that a SQLite file can hold. SQLite takes a shorter one for new, and deletes its log.
	smallestPage = 512
	// checkEvery is how often an open file is looked at, so that damage is found before a run depends on what was there.
	checkEvery = 2 * time.Second
)

// CheckFile looks for damage in a SQLite file that this process has not opened, and changes nothing. It gives fs.ErrNotExist
// if there is no database. It reads the log and one page of each table and index, so its time does not grow with the file.
func CheckFile(ctx context.Context, path string) error {
	path, err := realPath(path)
	if err != nil {
		return err
	}
	if err = checkHeader(path); err == nil {
		err = checkPages(ctx, path)
	}
	if IsDamage(err) {
		return fmt.Errorf("it is damaged, and has been left untouched: %w.\nTo go on, %s. With no file of that name, Dizgin starts anew, "+
			"and knows of no earlier run, key or payment.", err, restoreAdvice(path))
	}
	return err
}

func hasLog(path string) bool {
	log, err := os.Stat(path + "-wal")
	return err == nil && log.Size() > 0
}

// checkHeader finds what SQLite would not report, or would make worse by opening the file.
func checkHeader(path string) error {
	// Closing a file drops the locks that SQLite has on it in this process, so there must be none yet.
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) && hasLog(path) {
		return damagef("the file is missing, but its write-ahead log %s-wal is there", filepath.Base(path))
	} else if err != nil {
		return err
	}
	defer file.Close()
	header := make([]byte, smallestPage)
	switch _, err := io.ReadFull(file, header); {
	case errors.Is(err, io.EOF):
		return damagef("the file is empty")
	case errors.Is(err, io.ErrUnexpectedEOF), err == nil && !strings.HasPrefix(string(header), "SQLite format 3\x00"):
		return damagef("the file is not a database, or has lost its first page")
	case err != nil:
		return err
	}
	// The offsets are those of https://sqlite.org/fileformat.html.
	usesLog := header[18] == 2
	pageSize, pages := int64(binary.BigEndian.Uint16(header[16:])), int64(binary.BigEndian.Uint32(header[28:]))
	if hasLog(path) {
		if !usesLog {
			return damagef("the write-ahead log %s-wal is another database's, as it is when a backup was copied beside it", filepath.Base(path))
		}
		return nil // The log may have the pages that the file lacks.
	}
	info, err := file.Stat()
	if err == nil && info.Size() < pages*pageSize {
		return damagef("the file has been cut short, to %d of %d bytes", info.Size(), pages*pageSize)
	}
	return err
}

func checkPages(ctx context.Context, path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	pool, err := sqlitePool(sqliteURI(path, readerSettings), 1)
	if err != nil {
		return err
	}
	defer pool.Close()
	if err := checkEnd(ctx, pool, info.Size()); err != nil {
		return err
	}
	return checkRoots(ctx, pool)
}

// checkEnd looks for a page beyond the file's end that the log lacks too. SQLite reads such a page as zeros.
func checkEnd(ctx context.Context, from rowReader, size int64) error {
	var blank bool
	err := from.QueryRowContext(ctx, `
		WITH RECURSIVE beyond(page) AS (
			SELECT $1 / page_size + 1 FROM pragma_page_size
			UNION ALL SELECT page + 1 FROM beyond WHERE page < (SELECT page_count FROM pragma_page_count))
		SELECT EXISTS (SELECT 1 FROM beyond CROSS JOIN sqlite_dbpage ON pgno = page WHERE data = zeroblob(length(data)))`, size).Scan(&blank)
	if err != nil || !blank {
		return err
	}
	// A stored value may be zeros as well, and only SQLite's own slow check can tell.
	var verdict string
	if err = from.QueryRowContext(ctx, `PRAGMA quick_check(1)`).Scan(&verdict); IsDamage(err) || err == nil && verdict != "ok" {
		return damagef("the file has been cut short, to %d bytes", size)
	}
	return err
}

// checkRoots reads the first page of each table and index. A sound one begins with one of four bytes.
func checkRoots(ctx context.Context, from rowReader) error {
	var names sql.NullString
	err := from.QueryRowContext(ctx, `SELECT group_concat(name, ', ') FROM sqlite_schema CROSS JOIN sqlite_dbpage ON pgno = rootpage
		WHERE rootpage > 0 AND substr(data, 1, 1) NOT IN (x'02', x'05', x'0a', x'0d')`).Scan(&names)
	if names.Valid {
		return damagef("the first page of %.200s is unreadable", names.String)
	}
	return err
}

// watchFile notices what is done to the file behind SQLite's back. Commits go to the log, and would not.
func (d *DB) watchFile(last fs.FileInfo) {
	for due := time.Tick(checkEvery); !d.Damaged(); {
		select {
		case <-d.life.Done():
			return
		case <-due:
		}
		switch now, err := os.Stat(d.file.path); {
		case errors.Is(err, fs.ErrNotExist), err == nil && !os.SameFile(now, last):
			d.Notice(damagef("the file has been removed or replaced"))
		case err == nil:
			d.Notice(d.checkOpenFile(now.Size(), last.Size()))
			last = now
		}
	}
}

func (d *DB) checkOpenFile(size, lastSize int64) error {
	if size < min(lastSize, smallestPage) {
		return damagef("the file has been emptied")
	}
	reader, err := d.reader.Conn(d.life)
	if err != nil {
		return err
	}
	defer reader.Close()
	// The pages must come from the disk, not from the connection's cache.
	if _, err = reader.ExecContext(d.life, `PRAGMA shrink_memory`); err == nil && size < lastSize {
		err = checkEnd(d.life, reader, size)
	}
	return cmp.Or(err, checkRoots(d.life, reader))
}
