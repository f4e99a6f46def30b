// SPDX-License-Identifier: GPL-2.0

//! The report of `qualify`. It is saved before and after each check, so a crash leaves that one `running`.

use super::Checked;
use crate::{
    common::{Output, heard},
    machine::{Machine, Record, field},
};
use rpcrdma::verbs::Device;
use rpcrdma_text::printable;
use rustix::fs::OFlags;
use serde::Serialize;
use serde_json::{Value, json};
use std::{
    fs::{self, File},
    io::{ErrorKind, Read, Seek, SeekFrom},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::Path,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

/// The most lines of the kernel's log that are kept.
const LOG_LINES: usize = 500;

/// What marks the kernel's reports of its own faults, and those of the IOMMUs of Intel, AMD and Arm.
const FAULTS: [&str; 9] = [
    "BUG:",
    "WARNING:",
    "Oops",
    "Internal error:",
    "INFO: task",
    "INFO: rcu",
    "DMAR: [DMA",
    "IO_PAGE_FAULT",
    "F_TRANSLATION",
];

#[derive(Serialize)]
struct Check {
    name: String,
    /// `ok`, `fail` or `running`.
    status: &'static str,
    seconds: f64,
    /// Its figures, or its `error`.
    #[serde(flatten)]
    details: Value,
}

#[derive(Default, Serialize)]
struct Contents {
    passed: bool,
    export: String,
    machine: Value,
    checks: Vec<Check>,
    /// The client connections that were made during the run, as debugfs has them.
    connections: Vec<Record>,
    kernel_log: Vec<String>,
}

pub struct Report {
    contents: Contents,
    file: File,
    log: File,
    /// The log's first report of a fault.
    fault: Option<String>,
    /// The connections that were there before.
    others: Vec<Record>,
    output: Output,
}

/// None if debugfs does not answer: it waits for each connection's lock.
fn connections() -> Vec<Record> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(Machine::local().records("connections").unwrap_or_default()));
    receiver
        .recv_timeout(Duration::from_secs(5))
        .unwrap_or_default()
}

/// The module's own view of a device's limits, or else that of libibverbs.
fn limits(machine: &Machine, name: &str) -> Value {
    let plans = machine.records("devices").unwrap_or_default();
    if let Some(plan) = plans.into_iter().find(|it| field(it, "device") == name) {
        return plan.into();
    }
    let visible = Device::all()
        .unwrap_or_default()
        .into_iter()
        .find(|it| it.name == name);
    json!(visible.map(|it| json!({
        "max_qp_wr": it.max_queue_depth,
        "max_send_sge": it.max_sge,
        "max_qp_rd_atom": it.max_responder_resources,
        "max_qp_init_rd_atom": it.max_initiator_depth,
        "fast_registration": it.fast_registration,
    })))
}

fn device(machine: &Machine, name: &str) -> Value {
    let directory = format!("sys/class/infiniband/{name}");
    let read = |file: &str| machine.read(&format!("{directory}/{file}")).ok();
    let driver = fs::read_link(machine.0.join(&directory).join("device/driver")).ok();
    let port = |number: String| {
        let read = |file| read(&format!("ports/{number}/{file}"));
        json!({ "state": read("state"), "link_layer": read("link_layer"), "rate": read("rate"), "port": number })
    };
    json!({
        "name": name,
        "driver": driver.as_deref().and_then(Path::file_name).map(|it| it.to_string_lossy()),
        "description": read("node_desc"),
        "pci_id": read("device/vendor").zip(read("device/device")).map(|(a, b)| format!("{a}:{b}")),
        "firmware": read("fw_ver"),
        "ports": Vec::from_iter(machine.list(&format!("{directory}/ports")).into_iter().map(port)),
        "limits": limits(machine, name),
    })
}

fn describe(machine: &Machine) -> Value {
    let (uname, module) = (
        rustix::system::uname(),
        machine.module().map(|it| it.name()),
    );
    let devices = machine.list("sys/class/infiniband");
    json!({
        "kernel": uname.release().to_string_lossy(),
        "kernel_build": uname.version().to_string_lossy(),
        "architecture": uname.machine().to_string_lossy(),
        "page_size": rustix::param::page_size(),
        "module": module,
        "module_version": module.and_then(|it| machine.read(&format!("sys/module/{it}/version")).ok()),
        "tools_version": env!("CARGO_PKG_VERSION"),
        "devices": Vec::from_iter(devices.iter().map(|name| device(machine, name))),
    })
}

impl Report {
    pub fn create(path: &Path, export: &str, output: Output) -> Checked<Self> {
        let file = File::create(path).map_err(|error| format!("create {path:?}: {error}"))?;
        let log = File::options()
            .read(true)
            .custom_flags(OFlags::NONBLOCK.bits() as i32)
            .open("/dev/kmsg");
        let mut log = log.map_err(|error| format!("open /dev/kmsg: {error}"))?;
        log.seek(SeekFrom::End(0))?;
        let contents = Contents {
            export: export.to_owned(),
            ..Contents::default()
        };
        let mut report = Self {
            contents,
            file,
            log,
            fault: None,
            others: connections(),
            output,
        };
        report
            .save()
            .map_err(|error| format!("write {path:?}: {error}"))?;
        Ok(report)
    }

    fn save(&mut self) -> Checked<()> {
        // The first mount may be what loads the module.
        if self.contents.machine["module"].is_null() {
            self.contents.machine = describe(&Machine::local());
        }
        self.read_log();
        let text = serde_json::to_string_pretty(&self.contents)? + "\n";
        self.file.write_all_at(text.as_bytes(), 0)?;
        self.file.set_len(text.len() as u64)?;
        Ok(self.file.sync_data()?)
    }

    /// Runs a check, and prints and records its outcome.
    pub fn check(&mut self, name: &str, check: impl FnOnce() -> Checked) -> Checked<()> {
        let entry = |status, seconds, details| Check {
            name: name.to_owned(),
            status,
            seconds,
            details,
        };
        self.contents.checks.push(entry("running", 0.0, json!({})));
        let start = Instant::now();
        let outcome = self.save().and_then(|()| check());
        let (status, details, shown) = match &outcome {
            Ok(figures) => {
                let record = figures.as_object().cloned().unwrap_or_default();
                let shown = record
                    .keys()
                    .map(|key| format!("{key}={}", field(&record, key)));
                ("ok", figures.clone(), Vec::from_iter(shown).join(" "))
            }
            Err(error) => (
                "fail",
                json!({ "error": error.to_string() }),
                printable(&error.to_string()),
            ),
        };
        self.contents.checks.pop();
        self.contents.checks.push(entry(
            status,
            start.elapsed().as_millis() as f64 / 1000.0,
            details,
        ));
        heard(
            self.output
                .text(format!("{status:5} {name:16} {shown}").trim_end()),
        )?;
        self.save().and(outcome.map(drop))
    }

    fn read_log(&mut self) {
        let mut record = [0; 8192];
        loop {
            let line = match self.log.read(&mut record) {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {
                    "WARNING: the kernel's log has overflowed, and lines are lost".to_owned()
                }
                Ok(0) | Err(_) => return,
                Ok(len) => {
                    let text = String::from_utf8_lossy(&record[..len]);
                    let line = text
                        .split_once(';')
                        .and_then(|(_, rest)| rest.lines().next());
                    line.unwrap_or_default().to_owned()
                }
            };
            if FAULTS.iter().any(|it| line.contains(it)) {
                self.fault.get_or_insert_with(|| line.clone());
            }
            if self.contents.kernel_log.len() < LOG_LINES {
                self.contents.kernel_log.push(line);
            }
        }
    }

    /// Ends with a check of the kernel's log, and says whether all has passed.
    pub fn finish(mut self, examined: bool) -> Checked<bool> {
        let is_new = |it: &Record| {
            self.others
                .iter()
                .all(|other| other.get("id") != it.get("id"))
        };
        let new = connections()
            .into_iter()
            .filter(|it| field(it, "role") == "client" && is_new(it));
        self.contents.connections = new.collect();
        self.read_log();
        let fault = self.fault.take();
        let quiet = self.check("kernel-log", || {
            fault.map_or(Ok(json!({})), |line| Err(line.into()))
        });
        self.contents.passed = examined && quiet.is_ok();
        self.save()?;
        heard(self.output.json(&self.contents))?;
        Ok(self.contents.passed)
    }
}

#[cfg(test)]
mod tests {
    use crate::machine::fake;
    use serde_json::json;

    #[test]
    fn a_card_has_its_driver_firmware_and_limits() {
        let (machine, root) = fake(&[
            ("sys/class/infiniband/mlx5_0/fw_ver", "28.39.1002\n"),
            ("sys/class/infiniband/mlx5_0/device/vendor", "0x15b3\n"),
            ("sys/class/infiniband/mlx5_0/device/device", "0x1021\n"),
            (
                "sys/class/infiniband/mlx5_0/ports/1/rate",
                "400 Gb/sec (4X NDR)\n",
            ),
            (
                "sys/kernel/debug/rpcrdma_rs/devices",
                "device=other max_qp_wr=1\ndevice=mlx5_0 max_qp_wr=8192\n",
            ),
        ]);
        let link = root
            .path()
            .join("sys/class/infiniband/mlx5_0/device/driver");
        std::os::unix::fs::symlink("../../bus/pci/drivers/mlx5_core", link).unwrap();
        let found = super::device(&machine, "mlx5_0");
        assert_eq!(
            json!([
                found["driver"],
                found["pci_id"],
                found["firmware"],
                found["ports"][0]["rate"],
                found["limits"]["max_qp_wr"]
            ]),
            json!([
                "mlx5_core",
                "0x15b3:0x1021",
                "28.39.1002",
                "400 Gb/sec (4X NDR)",
                8192
            ])
        );
    }
}
