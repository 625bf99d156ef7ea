#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

namespace prws {

// The result of a stage for one task. The pipeline defines the values and their routes.
enum class Outcome : std::uint8_t;

namespace engine {

// A unit of work that is passed between stages.
struct Task {
  Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  Task* next = nullptr;  // owned by the batch that contains the task
  Outcome outcome{};
};

// An intrusive list of tasks with exclusive access to them. It is move-only, so each task has one
// owner.
class Batch {
 public:
  // The trivially copyable form of a batch, for lock-free containers.
  struct Chain {
    Task* first = nullptr;
    Task* last = nullptr;
    std::size_t size = 0;
  };

  template <class TaskType>
  struct Iterator {
    Task* task;
    TaskType& operator*() const { return static_cast<TaskType&>(*task); }
    void operator++() { task = task->next; }
    bool operator==(const Iterator&) const = default;
    Iterator begin() const { return *this; }
    Iterator end() const { return {nullptr}; }
  };

  Batch() = default;
  explicit Batch(Chain chain) : chain_(chain) {}
  explicit Batch(Task& task) { push(task); }
  Batch(Batch&& other) noexcept : chain_(other.release()) {}
  Batch& operator=(Batch&& other) noexcept {
    std::swap(chain_, other.chain_);
    return *this;
  }
  ~Batch() = default;

  bool empty() const { return chain_.size == 0; }
  std::size_t size() const { return chain_.size; }
  Chain release() { return std::exchange(chain_, {}); }

  // A range over the tasks, which must all be of type `TaskType`.
  template <class TaskType = Task>
  Iterator<TaskType> as_range() const {
    return {chain_.first};
  }

  void push(Task& task) {
    task.next = nullptr;
    append(Batch(Chain{&task, &task, 1}));
  }

  void append(Batch other) {
    if (other.empty()) return;
    const Chain tail = other.release();
    (empty() ? chain_.first : chain_.last->next) = tail.first;
    chain_.last = tail.last;
    chain_.size += tail.size;
  }

  template <class TaskType = Task>
  TaskType& pop() {
    Task* task = chain_.first;
    chain_.first = task->next;
    --chain_.size;
    return static_cast<TaskType&>(*task);
  }

  // Removes and returns the leading tasks that have the same outcome as the first.
  Batch split_same_outcome() {
    Chain front{chain_.first, chain_.first, 1};
    for (; front.size < size() && front.last->next->outcome == front.first->outcome; ++front.size) {
      front.last = front.last->next;
    }
    chain_.first = std::exchange(front.last->next, nullptr);
    chain_.size -= front.size;
    return Batch(front);
  }

  // Removes and returns up to `count` leading tasks.
  Batch split(std::size_t count) {
    if (count >= size()) return Batch(release());
    Batch front;
    while (front.size() < count) front.push(pop());
    return front;
  }

 private:
  Chain chain_;
};

}  // namespace engine
}  // namespace prws
