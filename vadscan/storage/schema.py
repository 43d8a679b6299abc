"""The private tables and the public views. Changing either requires a new migration.

Databases record each applied migration by its `name` argument, so those names must not change.
"""

from sqlite_utils import Database, Migrations

from vadscan.core.run_lengths import MAX_RUN_LENGTH
from vadscan.storage import upgrade
from vadscan.storage.media_files import MEDIA_SOURCES_SCHEMA

SCHEMA_VERSION = 3
APPLICATION_ID = 0x76616473
LARGE_TABLES = ("piece_features", "span_data", "scores", "adaptation", "stays", "stay_data", "cleared", "chapters")

migrations = Migrations("vadscan")

FIRST_SCHEMA = f"""
create table meta (key text primary key, value text not null);

create table videos (
    id integer primary key, name blob not null, is_normal integer not null,
    size integer, mtime_ns integer, revision integer, missing integer, was_replaced integer,
    fingerprint text, expected_s real, pixels integer, frame_s real, cuts text, created real, wall_clock real,
    folder text, found_camera text, camera text, started real, zone text, clock text,
    status text, detail text, retry integer, covered_s real, space text, stamp text,
    path text not null, started_at text
);
create index videos_by_path on videos (path);

create table folder_views (folder text primary key, name text not null, signatures blob not null);

create table parts (
    video_id integer not null references videos on delete cascade, stamp text not null, part integer not null,
    covered_s real, problem text, retry integer,
    primary key (video_id, stamp, part)
) without rowid;

create table pieces (
    id integer primary key, video_id integer not null references videos on delete cascade, stamp text not null,
    start_s real, end_s real, shift_s real, sample_count integer, telling_count integer,
    idle_s real, skipped_s real, faults text
);
create index pieces_by_video on pieces (video_id);

create table piece_features (
    id integer primary key references pieces on delete cascade, width integer, records blob, embeddings blob
);

create table scores (
    video_id integer not null, offset_s real not null, score real not null, idle integer not null,
    primary key (video_id, offset_s)
) without rowid;

create table incidents (
    rank integer primary key, video_id integer not null references videos on delete cascade,
    start_s real, end_s real, score real, reason text, details text
);

create table adaptation (
    camera text, view text, description text, kind text, bias real, scale_change real, scale blob
);

create table saved_clips (
    name text primary key, video_id integer not null references videos on delete cascade,
    peak_s real, peak_at_s real
);

create table verdicts (
    id integer primary key, video_id integer references videos on delete set null,
    path text not null, camera text, start_s real, end_s real, peak_s real,
    verdict text, note text not null, decided real not null, kind text, description text
);

create view files as
select path, camera, iif(missing, 'missing', status) as status,
       iif(missing, 'no longer in the archive', detail) as detail, started_at, covered_s as duration_s, clock
from videos where status in ('ok', 'partial', 'unreadable') and not is_normal;

create view frame_scores as
select path, offset_s, score, idle from scores join videos on videos.id = video_id;

create view clips as
select rank, camera, path, start_s, end_s, score, reason, json_extract(details, '$.grade') as grade
from incidents join videos on videos.id = video_id order by rank;

pragma application_id = {APPLICATION_ID};
pragma user_version = 1
"""


SECOND_TABLES = f"""
drop view files;
drop view frame_scores;
drop view clips;

alter table videos rename column was_replaced to overwritten;
alter table videos rename column cuts to cuts_json;
alter table videos rename column clock to clock_source;
alter table videos add column ctime_ns integer not null default 0;
alter table videos add column identity text;
alter table videos add column opening integer;
alter table videos add column checksums_json text not null default '[]';
alter table videos add column breaks_json text not null default '[]';
alter table videos add column opens integer not null default 1;
alter table videos add column track integer not null default 0;
alter table videos add column first_track_id integer;
alter table videos add column scene text;
alter table videos add column former_cameras_json text not null default '[]';
alter table videos add column is_copy integer not null default 0;
alter table videos add column day real;
alter table videos add column has_sound integer not null default 0;
alter table videos add column pace real not null default 1;

create table scenes (name text primary key, signature blob not null, is_daylight integer not null);

create table spaces (key text primary key, model text, model_identity text, period_s real, has_objects integer);

create table channels (
    id integer primary key, name text not null, version integer not null,
    space text not null references spaces, variant text not null,
    unique (name, version, space, variant)
);

-- One channel of one video, as long as that was at the time.
create table extractions (
    id integer primary key, video_id integer not null references videos on delete cascade,
    channel_id integer not null references channels, revision integer not null,
    is_usable integer not null default 0, is_complete integer not null default 0,
    is_followed integer not null default 0,
    unique (video_id, channel_id, revision)
);

create table progress (
    extraction_id integer not null references extractions on delete cascade, part integer not null,
    start_s real, end_s real, covered_s real, problem text, retry integer, precision text, checksum text, breaks text,
    primary key (extraction_id, part)
) without rowid;

alter table pieces rename to spans;
create table new_spans (
    id integer primary key, extraction_id integer not null references extractions on delete cascade,
    start_s real, end_s real, sample_count integer, active_count integer, idle_s real, skipped_s real, faults text
);

alter table piece_features rename to span_data;
alter table span_data add column runs blob;

alter table scores add column count integer not null default 1;
alter table scores add column step_s real not null default 0;
create table numbers (n integer primary key);
insert into numbers (n)
with recursive counter (n) as (values (0) union all select n + 1 from counter where n + 1 < {MAX_RUN_LENGTH})
select n from counter;

create table chapters (key text primary key, reach text not null, outline blob not null, samples blob not null);
create table published (key text primary key, lowering text not null) without rowid;

alter table verdicts add column spans text;
alter table verdicts add column cause text not null default '';
alter table verdicts add column judged real not null default 0;
alter table verdicts add column changes text not null default '[]';

-- Every incident that has been listed, so that it keeps its id.
create table listed (
    number integer primary key autoincrement, video_id integer not null references videos on delete cascade,
    peak_s real, spans text, cause text, reason text, visit_id integer
);

-- Visits, and the events that are kept in the same form.
create table stays (
    id integer primary key autoincrement, video_id integer not null references videos on delete cascade,
    last_video_id integer not null, start_s real, end_s real, first real, duration_s real, started_at text,
    what text, label text, best_video_id integer, best_s real, best_after_s real, box text,
    picture_bytes integer
);
create table stay_data (
    id integer primary key references stays on delete cascade,
    spans text, route text, stops text, points blob, width integer, looks blob, picture blob
);
create index stays_by_video on stays (video_id);
create index stays_by_last_video on stays (last_video_id);

-- The visits that met none of their camera's rules, with a digest of those rules.
create table cleared (id integer primary key references stays on delete cascade, rules text not null);
-- What pruned footage had shown: each half hour that was recorded, and whether anyone came.
create table habits (found_camera text, slot integer, visited integer, primary key (found_camera, slot)) without rowid
"""

SECOND_VIEWS = """
create view files as
select path, camera, iif(missing, 'missing', status) as status,
       iif(missing, 'no longer in the archive', detail) as detail, started_at, covered_s as duration_s,
       clock_source as clock
from videos where status in ('ok', 'partial', 'unreadable') and not is_normal;

create view frame_scores as
select path, cast(round(offset_s + n * step_s, 3) as real) as offset_s, score, idle
from videos cross join scores on videos.id = video_id cross join numbers on n < count;

create view clips as
select rank, camera, path, start_s, end_s, score, reason, json_extract(details, '$.grade') as grade
from incidents join videos on videos.id = video_id order by rank;

create view visits as
select stays.id, camera, path, start_s, end_s, stays.started_at, what, label, route, stops, picture
from stays join videos on videos.id = video_id left join stay_data on stay_data.id = stays.id
where what in ('person', 'vehicle', 'cyclist', 'animal', 'other') and not is_normal;

pragma user_version = 2
"""

THIRD_TABLES = """
alter table verdicts rename to format_2_verdicts;

-- The latest revision of each verdict and note: see ReviewEntry.
create table verdicts (
    subject_video_id integer not null, subject_peak_s real not null, cause text not null, id text not null,
    decided real not null, verdict text, note text, supersedes text not null,
    author text not null, author_name text not null, merged_times text not null,
    video_id integer references videos on delete set null, peak_s real, spans text,
    kind text, description text, grade text not null, score real,
    primary key (subject_video_id, subject_peak_s, cause, id)
);

pragma user_version = 3
"""


def _execute_script(db: Database, script: str) -> None:
    for statement in script.split(";"):  # executescript() would commit the enclosing transaction.
        db.execute(statement)


@migrations(name="first_schema")
def create_format_1(db: Database) -> None:
    _execute_script(db, FIRST_SCHEMA)


@migrations(name="second_schema")
def migrate_to_format_2(db: Database) -> None:
    _execute_script(db, SECOND_TABLES)
    upgrade.migrate_format_1(db)
    _execute_script(db, SECOND_VIEWS)


@migrations(name="third_schema")
def migrate_to_format_3(db: Database) -> None:
    _execute_script(db, THIRD_TABLES)
    _execute_script(db, MEDIA_SOURCES_SCHEMA)
    upgrade.migrate_format_2(db)
