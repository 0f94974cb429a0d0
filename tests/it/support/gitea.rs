//! A real Gitea on loopback, with `acme/widget` and the same two users as the fake GitHub.

use std::{
    fs,
    os::unix::{fs::MetadataExt, process::CommandExt},
    process::Command,
};

use super::{ChildProcess, MAINTAINER, REPORTER, TestApp, call_api, find_free_port, json, spawn_listener};

const NOBODY_ID: u32 = 65534;
pub const ORGANIZATION_LABEL: &str = "ui";
/// A label whose name contains `/` is exclusive.
pub const REPOSITORY_LABELS: [&str; 8] =
    ["Bug", "enhancement", "question", "duplicate", "needs-info", "storage", "priority/high", "priority/low"];

pub struct GiteaServer {
    pub server: ChildProcess,
    pub maintainer_token: String,
    pub reporter_token: String,
    _home_directory: TestApp,
}

impl GiteaServer {
    pub fn start() -> Self {
        let home_directory = TestApp::new();
        let port = find_free_port();
        let settings = format!(
            "[server]\nHTTP_ADDR=127.0.0.1\nHTTP_PORT={port}\nROOT_URL=http://127.0.0.1:{port}/\nDISABLE_SSH=true\nOFFLINE_MODE=true\n\
             [database]\nDB_TYPE=sqlite3\n[security]\nINSTALL_LOCK=true\n[cron.update_checker]\nENABLED=false\n\
             [webhook]\nALLOWED_HOST_LIST=loopback\n"
        );
        home_directory.write_file("custom/conf/app.ini", settings);
        // Gitea refuses to run as root. The executable is copied so that the unprivileged user can read it.
        let path = std::env::var("PATH").unwrap();
        let executable =
            std::env::split_paths(&path).map(|directory| directory.join("gitea")).find(|file| file.exists());
        fs::copy(executable.expect("gitea must be on PATH"), home_directory.resolve_path("gitea")).unwrap();
        let is_root = fs::metadata(home_directory.resolve_path("")).unwrap().uid() == 0;
        if is_root {
            for name in ["", "custom", "custom/conf", "custom/conf/app.ini"] {
                std::os::unix::fs::chown(home_directory.resolve_path(name), Some(NOBODY_ID), Some(NOBODY_ID)).unwrap();
            }
        }
        let build_command = |command_line: &str| {
            let mut command = Command::new(home_directory.resolve_path("gitea"));
            command
                .args(command_line.split(' '))
                .current_dir(home_directory.resolve_path(""))
                .env_clear()
                .env("PATH", "/usr/bin:/bin");
            command
                .env("HOME", home_directory.resolve_path(""))
                .env("GITEA_WORK_DIR", home_directory.resolve_path(""))
                .env("USER", "nobody");
            if is_root {
                command.uid(NOBODY_ID).gid(NOBODY_ID);
            }
            command
        };
        let run_gitea = |command_line: &str| {
            let output = build_command(command_line).output().unwrap();
            assert!(output.status.success(), "gitea {command_line}: {output:?}");
            String::from_utf8(output.stdout).unwrap().lines().last().unwrap_or_default().to_string()
        };
        run_gitea("migrate");
        let [maintainer_token, reporter_token] = [MAINTAINER, REPORTER].map(|name| {
            run_gitea(&format!("admin user create --username {name} --email {name}@example.invalid --random-password --must-change-password=false"));
            run_gitea(&format!("admin user generate-access-token --username {name} --scopes all --raw"))
        });
        let server = spawn_listener(&mut build_command("web"), port);
        let gitea = Self { server, maintainer_token, reporter_token, _home_directory: home_directory };
        gitea.create_repository();
        gitea
    }

    fn create_repository(&self) {
        let send_post = |path: &str, fields| {
            call_api("POST", &format!("{}/api/v1/{path}", self.server.url), &self.maintainer_token, fields)
        };
        send_post("orgs", json!({ "username": "acme" }));
        send_post("orgs/acme/repos", json!({ "name": "widget" }));
        send_post("orgs/acme/labels", json!({ "name": ORGANIZATION_LABEL, "color": "#888888" }));
        for name in REPOSITORY_LABELS {
            send_post(
                "repos/acme/widget/labels",
                json!({ "name": name, "color": "#888888", "exclusive": name.contains('/') }),
            );
        }
    }
}
