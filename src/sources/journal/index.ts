export { JOURNAL_FORMAT, type JournalEntry, type JournalStep, type StepState } from './schema.ts';
export { Journal } from './store.ts';
