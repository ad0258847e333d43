BEGIN TRANSACTION;
CREATE TABLE entries (
        number INTEGER PRIMARY KEY,
        time INTEGER NOT NULL,  -- microseconds since the epoch
        record TEXT NOT NULL,   -- JSON
        hash TEXT NOT NULL
    );
INSERT INTO "entries" VALUES(1,1798879118873973,'{"event":"decision","session":"s1","operation":"o1","workspace":"/workspace","mode":"auto","tool":"command","command":"git push","verdict":"ask","flags":["git-push"]}','9262a88a9f33d6d78215c9e23e74833fede0ece83b7a6cc7d77f311dd533fa11');
INSERT INTO "entries" VALUES(2,1798879118874074,'{"event":"answer","session":"s1","operation":"o1","workspace":"/workspace","tool":"command","command":"git push","answer":"accepted"}','8ffc3931e0f8ec1c181d68535c878f320b104dd22aa2a15fbc3e8defd92d3968');
INSERT INTO "entries" VALUES(3,1798879118874132,'{"event":"outcome","session":"s1","operation":"o1","workspace":"/workspace","tool":"command","command":"git push","exit_status":0,"detail":{"changes":0}}','44ce84d755689673c39669f3fc7c4496b2ebd9d765c3cadc6925b4958fab488c');
COMMIT;
PRAGMA user_version = 1;
