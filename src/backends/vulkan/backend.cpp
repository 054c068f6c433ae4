#include "backends/vulkan/backend.h"

#include <algorithm>
#include <random>

#include "backends/vulkan/kept_file.h"
#include "backends/vulkan/pass.h"
#include "backends/vulkan/tuning.h"
#include "base/arithmetic.h"

namespace brasa::vulkan {
namespace {

constexpr size_t kStagingBytes = size_t{64} << 20;
constexpr size_t kFirstTableBytes = size_t{1} << 20;

std::optional<std::filesystem::path> kept_path(const Settings& settings, const DeviceInfo& device,
                                               std::string_view kind) {
  if (!settings.folder) return std::nullopt;
  return *settings.folder / (device.uuid + "." + std::string(kind));
}

}  // namespace

class Backend::Implementation {
 public:
  Implementation(const ops::Program& program, const Capacity& capacity, CacheTypes cache_types,
                 const DeviceInfo& device, Settings settings)
      : program_(program), settings_(std::move(settings)), pass_(program, capacity, cache_types, device) {
    const size_t weights = workspace().weights.bytes();
    needs_ = {.weights = weights,
              .scratch = workspace().arena.reserved() - weights + kFirstTableBytes,
              .page = pass_.attention().page_bytes(),
              .state = pass_.delta_net().state_bytes()};
  }

  void load(int pages, int states) {
    workspace().capacity.pages = pages;
    workspace().capacity.states = states;
    pass_.attention().reserve_pages(pages);
    pass_.delta_net().reserve_states(states);
    device_ = std::make_unique<Device>(workspace().device, settings_.graphics_queue);
    open_ = std::make_unique<Open>(*device_, settings_);
    workspace().arena.commit(*device_);
    size_t inbox_bytes = sizeof(float);
    size_t outbox_bytes = sizeof(float);
    for (const ops::Stage& stage : program_.stages) {
      inbox_bytes = std::max(inbox_bytes, box_offset(stage.received, std::nullopt));
      outbox_bytes = std::max(outbox_bytes, box_offset(stage.sent, std::nullopt));
      open_->stages.emplace_back(*device_, open_->pipelines);
    }
    open_->inbox = device_->allocate(inbox_bytes, Device::Memory::kHost);
    open_->outbox = device_->allocate(outbox_bytes, Device::Memory::kHost);
    allocate_tables(kFirstTableBytes);
    workspace().weights.upload(open_->once, open_->staging, settings_.threads);
    if (settings_.tune) tune_kernels();
  }

  void begin(const Batch& batch) {
    pass_.begin(batch);
    const Tables& tables = workspace().tables;
    if (tables.bytes().size() > open_->tables.size) allocate_tables(2 * tables.bytes().size());
    std::ranges::copy(tables.bytes(), open_->host_tables.host);
    if (tables.shape() == recorded_shape_) return;
    recorded_shape_ = tables.shape();
    is_recorded_.assign(program_.stages.size(), false);
  }

  void run_stage(int stage) {
    if (!is_recorded_[stage]) {
      CommandList list;
      list_stage(stage, list);
      open_->stages[stage].record(list);
      is_recorded_[stage] = true;
    }
    open_->stages[stage].run();
  }

  ops::HostRows rows_in(bool inbox, int stage, ops::Activation activation) {
    const ops::Stage& own = program_.stages[stage];
    std::byte* start =
        (inbox ? open_->inbox : open_->outbox).host + box_offset(inbox ? own.received : own.sent, activation);
    return {.data = reinterpret_cast<float*>(start), .stride = static_cast<size_t>(program_[activation].width)};
  }

  Location location(Pool pool, int32_t id) {
    return workspace().arena[pool == Pool::kPages ? pass_.attention().page(id) : pass_.delta_net().state(id)];
  }

  std::vector<KernelTime> profile() {
    const CommandList list = list_all_stages();
    const std::vector<double> seconds = open_->once.time(list, 3);
    std::vector<KernelTime> times;
    for (size_t i = 0; i < seconds.size(); ++i) {
      const Section& section = list.sections[i];
      if (section.commands.empty()) continue;
      const auto found = std::ranges::find(times, section.name, &KernelTime::name);
      KernelTime& time = found != times.end() ? *found : times.emplace_back(KernelTime{.name = section.name});
      time.calls += 1;
      time.dispatches += std::ranges::count_if(
          section.commands, [](const auto& command) { return std::holds_alternative<Dispatch>(command); });
      time.seconds += seconds[i];
      time.work.bytes += section.work.bytes;
      time.work.multiplies += section.work.multiplies;
    }
    std::ranges::sort(times, std::greater(), &KernelTime::seconds);
    return times;
  }

  Workspace& workspace() { return pass_.workspace(); }

 private:
  friend Backend;

  // All that exists only on an open device.
  struct Open {
    Open(const Device& device, const Settings& settings)
        : pipelines(device, kept_path(settings, device.info(), "pipelines"), settings.threads),
          once(device, pipelines),
          staging(device.allocate(kStagingBytes, Device::Memory::kHost)) {}

    Pipelines pipelines;
    Recording once;
    std::vector<Recording> stages;
    Buffer staging, inbox, outbox, host_tables, tables;
  };

  // A stage's activations lie in a box one after another, without padding. With no activation, the end of the last.
  size_t box_offset(std::span<const ops::Activation> all, std::optional<ops::Activation> activation) {
    size_t offset = 0;
    for (const ops::Activation other : all) {
      if (other == activation) break;
      offset += sizeof(float) * program_[other].width * workspace().most_rows(other);
    }
    return offset;
  }

  void allocate_tables(size_t bytes) {
    open_->host_tables = device_->allocate(bytes, Device::Memory::kHost);
    open_->tables = device_->allocate(bytes, Device::Memory::kDevice);
    workspace().tables.start = open_->tables.start.address;
    recorded_shape_.clear();
  }

  void list_transfers(std::span<const ops::Activation> activations, bool inward, CommandList& list) {
    list.begin_section(inward ? "receive" : "send");
    for (const ops::Activation activation : activations) {
      const Location box = (inward ? open_->inbox : open_->outbox).start + box_offset(activations, activation);
      const Location own = workspace().arena[workspace().region(activation)];
      const size_t rows = workspace().rows.of(program_[activation].rows).count;
      const size_t width = sizeof(float) * program_[activation].width;
      const size_t stride = sizeof(float) * row_stride(program_[activation].width);
      const size_t together = width == stride ? rows : 1;
      for (size_t row = 0; row < rows; row += together) {
        const std::array ends = {box + row * width, own + row * stride};
        list.copy(ends[inward ? 0 : 1], ends[inward ? 1 : 0], together * width);
      }
    }
  }

  void list_stage(size_t index, CommandList& list) {
    const ops::Stage& stage = program_.stages[index];
    list_transfers(stage.received, true, list);
    if (index == 0) list.copy(open_->host_tables.start, open_->tables.start, workspace().tables.bytes().size());
    pass_.record(stage, list);
    list_transfers(stage.sent, false, list);
  }

  CommandList list_all_stages() {
    CommandList list;
    for (size_t stage = 0; stage < program_.stages.size(); ++stage) list_stage(stage, list);
    return list;
  }

  void tune_kernels() {
    // Random activations, so that tokens spread over the experts.
    std::minstd_rand random;
    std::uniform_real_distribution<float> uniform(-1, 1);
    std::generate_n(reinterpret_cast<float*>(open_->inbox.host), open_->inbox.size / sizeof(float),
                    [&] { return uniform(random); });

    Tuner& tuner = workspace().tuner;
    const auto path = kept_path(settings_, device_->info(), "shapes");
    const std::string known = path ? read_kept_file(*path, device_->info()) : "";
    tuner.read_text(known);
    const auto list_commands = [this](const Batch& batch) {
      begin(batch);
      return list_all_stages();
    };
    tune(tuner, workspace().capacity, list_commands, open_->pipelines, open_->once);
    recorded_shape_.clear();
    open_->pipelines.save();
    if (path && tuner.to_text() != known) write_kept_file(*path, device_->info(), tuner.to_text());
  }

  const ops::Program& program_;
  Settings settings_;
  std::unique_ptr<Device> device_;
  Pass pass_;
  std::unique_ptr<Open> open_;
  MemoryNeeds needs_;
  std::vector<size_t> recorded_shape_;
  std::vector<bool> is_recorded_;  // by stage
};

Backend::Backend(const ops::Program& program, const Capacity& capacity, CacheTypes cache_types,
                 const DeviceInfo& device, Settings settings)
    : implementation_(std::make_unique<Implementation>(program, capacity, cache_types, device, std::move(settings))) {}
Backend::~Backend() = default;

const DeviceInfo& Backend::device() const { return implementation_->workspace().device; }
MemoryNeeds Backend::needs() const { return implementation_->needs_; }
void Backend::load(int pages, int states) { implementation_->load(pages, states); }
void Backend::begin(const Batch& batch) { implementation_->begin(batch); }
void Backend::run_stage(int stage) { implementation_->run_stage(stage); }
ops::HostRows Backend::inbox(int stage, ops::Activation activation) {
  return implementation_->rows_in(true, stage, activation);
}
ops::HostRows Backend::outbox(int stage, ops::Activation activation) {
  return implementation_->rows_in(false, stage, activation);
}
size_t Backend::bytes(Pool pool) const { return pool == Pool::kPages ? needs().page : needs().state; }
std::vector<KernelTime> Backend::profile() { return implementation_->profile(); }

void Backend::copy_page(PageId from, PageId to) {
  CommandList list;
  list.copy(implementation_->location(Pool::kPages, from), implementation_->location(Pool::kPages, to), needs().page);
  implementation_->open_->once.run(list);
}

void Backend::export_bytes(Pool pool, int32_t id, std::span<std::byte> to) {
  Implementation& own = *implementation_;
  copy_to_host(own.location(pool, id), to, own.open_->once, own.open_->staging);
}

void Backend::import_bytes(Pool pool, int32_t id, std::span<const std::byte> from) {
  Implementation& own = *implementation_;
  copy_to_device(from, own.location(pool, id), own.open_->once, own.open_->staging);
}

size_t Backend::force_shapes(size_t index) {
  implementation_->recorded_shape_.clear();
  Tuner& tuner = implementation_->workspace().tuner;
  tuner.begin_trial(index);
  return tuner.trials();
}

}  // namespace brasa::vulkan
